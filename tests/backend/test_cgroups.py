import math

import pytest

from gpukmeans.backend import cgroups, threads
from gpukmeans.data import budget

LAYOUTS = {
    "docker": ("0::/", {"cpu.max": "150000 100000", "memory.max": "5000"}),
    "slurm": (
        "0::/slurm/job_7/step_0",
        {
            "slurm/job_7/cpu.max": "150000 100000",
            "slurm/job_7/memory.max": "5000",
            "slurm/job_7/step_0/cpu.max": "max 100000",
            "slurm/job_7/step_0/memory.max": "max",
            "slurm/memory.max": "9000",
        },
    ),
    "version 1, with its path hidden": (
        "4:memory:/kubepods/pod1\n3:cpu,cpuacct:/kubepods/pod1",
        {
            "cpu/cpu.cfs_quota_us": "75000",
            "cpu/cpu.cfs_period_us": "50000",
            "memory/memory.limit_in_bytes": "5000",
        },
    ),
}


@pytest.fixture
def mount(tmp_path, monkeypatch):
    def mount(membership, files):
        for name, text in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cgroups, "cpu_quota", cgroups.cpu_quota.__wrapped__)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    return mount


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tightest_limit_holds(mount, layout):
    mount(*LAYOUTS[layout])
    assert (threads.allowed_threads(), budget.host_bytes.__wrapped__()) == (2, 5000)


def test_without_limits(mount):
    assert (threads.allowed_threads(), cgroups.memory_limit()) == (64, math.inf)
    mount("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"})
    assert threads.allowed_threads() == 64
