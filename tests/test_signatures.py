"""The generated stub for editors and type checkers."""

import runpy
from pathlib import Path


def test_stub_matches_catalog():
    tool = runpy.run_path(str(Path(__file__).parents[1] / "tools" / "signatures.py"))
    assert tool["STUB_PATH"].read_text(encoding="utf-8") == tool["build_stub"](), (
        "run tools/signatures.py"
    )
