"""The CPU and memory limits of this process, which a container, systemd or Slurm can set far below the host's.

`proclimits` reads every cgroup from the process's own up to the root. joblib reads only the root.
"""

import math
import os

import proclimits
import psutil

MIB = 2**20


def get_cpu_limit() -> int:
    """Return the number of usable cores, given the CPU affinity and any quota (rounded up)."""
    core_count = os.process_cpu_count() or 1
    return min(core_count, math.ceil(proclimits.get_cpu_limit() or core_count))


def get_memory_limit() -> int:
    """Return the minimum of the physical memory, the cgroup limits and the process's rlimits, in bytes."""
    limits = [psutil.virtual_memory().total]
    if (budget := proclimits.get_memory_budget()) is not None:
        limits.append(budget.limit)
    if hasattr(psutil, "RLIMIT_AS"):
        limits += [psutil.Process().rlimit(kind)[0] for kind in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA)]
    return min(limit for limit in limits if limit > 0)
