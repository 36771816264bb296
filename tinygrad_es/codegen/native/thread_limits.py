"""How many threads a kernel may use: never more than NumPy's BLAS currently may."""

import functools
import os
from pathlib import Path
from typing import Any

_MAX_THREADS = 8
# The files that hold a container's CPU quota and period, in versions 2 and 1 of Linux cgroups.
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


def _read_cgroup_quota(cgroup_directory: Path = Path("/sys/fs/cgroup")) -> int:
    """Return the container's quota in whole CPUs, or `_MAX_THREADS` if it has none."""
    for file_names in _QUOTA_FILES:
        try:
            text = " ".join((cgroup_directory / name).read_text() for name in file_names)
            quota, period = map(int, text.split())
        except OSError, ValueError:  # the file is missing, or the quota is "max"
            continue
        if quota > 0:
            return max(quota // period, 1)
    return _MAX_THREADS


@functools.cache
def _get_static_limit() -> int:
    """Return the part of the limit that is read only once."""
    omp_setting = os.environ.get("OMP_NUM_THREADS", "")
    omp_limit = int(omp_setting) if omp_setting.isdecimal() else 0
    cpu_count = os.process_cpu_count() or 1
    return min(cpu_count, omp_limit or _MAX_THREADS, _read_cgroup_quota(), _MAX_THREADS)


@functools.cache
def _find_blas_libraries() -> list[Any] | None:
    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:  # llvmlite was installed by another package, not by the extra `fast`
        return None
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def get_thread_limit() -> int:
    if (libraries := _find_blas_libraries()) is None:
        return 1
    return int(min([_get_static_limit(), *(library.num_threads for library in libraries)]))
