import importlib.util
import runpy
import tomllib
from pathlib import Path

import pytest
from packaging import tags
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("abi", "platforms", "has_wheel"),
    [
        ("cp315", ["manylinux_2_36_x86_64", "manylinux_2_28_x86_64", "linux_x86_64"], True),
        ("cp315", ["win_amd64"], True),
        ("cp315t", ["win_amd64"], False),
        ("cp315", ["manylinux_2_17_x86_64", "linux_x86_64"], False),
        ("cp315", ["musllinux_1_2_x86_64", "linux_x86_64"], False),
        ("cp315", ["win32"], False),
    ],
)
def test_pygraphviz_is_required_only_on_platforms_with_wheel(
    abi, platforms, has_wheel, require_dependency, monkeypatch
):
    require_dependency(importlib.util.find_spec("hatchling"), "hatchling")
    config, metadata = PYPROJECT["tool"]["hatch"]["metadata"]["hooks"]["custom"], {}
    monkeypatch.setattr(tags, "sys_tags", lambda: tags.cpython_tags((3, 15), [abi], platforms))
    runpy.run_path(str(ROOT / config["path"]))["DependencyMetadataHook"](ROOT, config).update(
        metadata
    )
    assert "numpy>=2.6" in metadata["dependencies"]
    assert any("pygraphviz" in name for name in metadata["dependencies"]) == has_wheel


@pytest.mark.parametrize(
    ("platform", "machine", "has_wheel"),
    [
        ("linux", "x86_64", True),
        ("linux", "aarch64", True),
        ("darwin", "arm64", True),
        ("win32", "AMD64", True),
        ("linux", "armv7l", False),
        ("darwin", "x86_64", False),
        ("win32", "ARM64", False),
    ],
)
def test_llvmlite_is_required_only_on_platforms_with_wheel(platform, machine, has_wheel):
    requirements = map(Requirement, PYPROJECT["project"]["optional-dependencies"]["fast"])
    [marker] = [
        requirement.marker for requirement in requirements if requirement.name == "llvmlite"
    ]
    assert marker.evaluate({"sys_platform": platform, "platform_machine": machine}) == has_wheel
