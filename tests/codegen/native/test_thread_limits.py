"""The limit on native worker threads."""

import pytest

pytestmark = pytest.mark.usefixtures("fast_extra")


@pytest.mark.parametrize(
    ("files", "expected_count"),
    [
        ({"cpu.max": "250000 100000"}, 2),
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_cgroup_quota_limits_thread_count(files, expected_count, tmp_path):
    from tinygrad_es.codegen.native import thread_limits

    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    assert thread_limits._read_cgroup_quota(tmp_path) == expected_count
