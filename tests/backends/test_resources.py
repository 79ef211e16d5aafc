"""CPU and memory limits on fake cgroup trees, laid out as Slurm and systemd do."""

import os
import sys

import proclimits
import psutil
import pytest

from leadtime.resources import MIB, get_cpu_limit, get_memory_limit

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="cgroups exist only on Linux")

HOST_CORES = 16
CGROUP = "slurm/job_7/step_0"


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def set_limits(request, tmp_path, monkeypatch):
    """Put this process in an unlimited `CGROUP`, and return a function that limits it or an ancestor."""
    is_v2, root = request.param == 2, tmp_path / "mount"

    def write_cgroup(path, cores=None, memory_bytes=None):
        quota = cores and int(cores * 100_000)
        v2_files = {
            "cgroup.controllers": "cpu memory",
            "cpu.max": f"{quota or 'max'} 100000",
            "memory.max": memory_bytes or "max",
            "memory.current": MIB,
            "memory.stat": "inactive_file 0",
        }
        v1_files = {
            "cpu.cfs_quota_us": quota or -1,
            "cpu.cfs_period_us": 100_000,
            "memory.limit_in_bytes": memory_bytes or 2**63 - 4096,
            "memory.usage_in_bytes": MIB,
            "memory.stat": "total_inactive_file 0",
        }
        (root / path).mkdir(parents=True, exist_ok=True)
        for name, content in (v2_files if is_v2 else v1_files).items():
            (root / path / name).write_text(f"{content}\n")

    for path in ("", "slurm", "slurm/job_7", CGROUP):
        write_cgroup(path)
    filesystem = "cgroup2 cgroup2 rw" if is_v2 else "cgroup cgroup rw,cpu,memory"
    kernel_files = {
        "_PROC_SELF_CGROUP": f"0::/{CGROUP}" if is_v2 else f"1:cpu,memory:/{CGROUP}",
        "_PROC_SELF_MOUNTINFO": f"37 36 0:33 / {root} rw - {filesystem}",
        "_SYS_CPU_ONLINE": f"0-{HOST_CORES - 1}",
    }
    for constant, content in kernel_files.items():
        (tmp_path / constant).write_text(f"{content}\n")
        monkeypatch.setattr(f"proclimits._cgroup.{constant}", tmp_path / constant)
    monkeypatch.setattr(os, "process_cpu_count", lambda: HOST_CORES)
    proclimits.clear_cache()
    yield write_cgroup
    proclimits.clear_cache()


@pytest.mark.usefixtures("set_limits")
def test_unlimited_cgroups_give_host_resources():
    assert (get_cpu_limit(), get_memory_limit()) == (HOST_CORES, psutil.virtual_memory().total)


@pytest.mark.parametrize("cgroup", ["", "slurm/job_7", CGROUP])
def test_lowest_limit_of_any_ancestor_applies(set_limits, cgroup):
    set_limits("slurm", cores=8, memory_bytes=900 * MIB)
    set_limits("slurm/job_8", cores=1, memory_bytes=100 * MIB)
    set_limits(cgroup, cores=2.5, memory_bytes=500 * MIB)
    assert (get_cpu_limit(), get_memory_limit()) == (3, 500 * MIB)


def test_cpu_affinity_below_quota_applies(set_limits, monkeypatch):
    set_limits(CGROUP, cores=8)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    assert get_cpu_limit() == 2
