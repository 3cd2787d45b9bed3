import os
import subprocess
import sys
from types import SimpleNamespace

import numba
import pytest

import sonder
from sonder_envs import resources
from sonder_envs.errors import InputError
from sonder_envs.resources import GB, memory_limit, usable_cores
from sonder_envs.threads import call_on_threads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """A machine of 64 cores and 256 GB. The function gives it control groups."""
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    memory = SimpleNamespace(total=256 * GB, available=200 * GB)
    monkeypatch.setattr(resources, "PROC", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.setattr(resources.psutil, "virtual_memory", lambda: memory)

    def forget():
        usable_cores.cache_clear()
        resources._cgroup_memory.cache_clear()

    def limit(groups, mounts, files):
        (tmp_path / "cgroup").write_text(groups)
        lines = [
            f"36 27 0:32 {root} {tmp_path}/{name} rw shared:9 - {kind} cgroup rw,{name}"
            for kind, root, name in mounts
        ]
        (tmp_path / "mountinfo").write_text("\n".join(lines))
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    forget()
    yield limit
    forget()


def given():
    return usable_cores(), memory_limit().size / GB


def test_without_limits_the_whole_machine_is_used(machine):
    machine("0::/a", [("cgroup2", "/", "all")], {"all/a/cpu.max": "max 100000"})
    assert given() == (64, 256)


def test_the_tightest_of_nested_groups_holds(machine):
    files = {"all/job/cpu.max": "350000 100000", "all/job/step/cpu.max": "800000 100000"}
    files |= {"all/job/memory.max": 6 * GB, "all/job/step/memory.max": "max"}
    files |= {"all/other/memory.max": GB}
    machine("0::/job/step", [("cgroup2", "/", "all")], files)
    assert given() == (3, 6)


def test_version_1_groups_are_found_in_a_container_that_sees_only_its_own(machine):
    files = {"cpu,cpuacct/cpu.cfs_quota_us": 50000, "cpu,cpuacct/cpu.cfs_period_us": 100000}
    files |= {"cpu,cpuacct/in/cpu.cfs_quota_us": -1, "cpu,cpuacct/in/cpu.cfs_period_us": 100000}
    files |= {"memory/memory.limit_in_bytes": 2**63 - 1, "memory/in/memory.limit_in_bytes": 2 * GB}
    mounts = [("cgroup", r"/my\040pod", name) for name in ("cpu,cpuacct", "memory")]
    machine("4:memory:/my pod/in\n2:cpu,cpuacct:/my pod/in\n0::/", mounts, files)
    assert given() == (1, 2)


@pytest.mark.parametrize(
    ("variables", "share"),
    [
        ({"CPUS_PER_TASK": 4, "CPUS_ON_NODE": 8, "MEM_PER_NODE": 10240}, (4, 10)),
        ({"CPUS_ON_NODE": 8, "MEM_PER_CPU": 2048}, (8, 16)),
        ({"CPUS_ON_NODE": 128, "MEM_PER_NODE": 0}, (64, 256)),
    ],
)
def test_a_slurm_job_keeps_to_its_share(machine, monkeypatch, variables, share):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert given() == share


def test_kernels_keep_to_a_quota(machine):
    machine("0::/", [("cgroup2", "/", "all")], {"all/cpu.max": "100000 100000"})
    before, seen = numba.get_num_threads(), []
    numba.set_num_threads(numba.config.NUMBA_NUM_THREADS)
    call_on_threads(64, lambda: seen.append(numba.get_num_threads()))
    numba.set_num_threads(before)
    assert seen == [1]


def test_a_run_past_a_containers_memory_is_refused_with_the_figure(machine, tmp_path):
    machine("0::/", [("cgroup2", "/", "all")], {"all/memory.max": 2 * GB})
    with pytest.raises(InputError, match=r"container or job allows 2\.0 GB; use fewer seeds"):
        sonder.train("assistive-1", seeds=200, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    assert resources.spare_memory() < 2 * GB


LIMITED = """
import os, resource, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
resource.setrlimit(resource.RLIMIT_AS, (3 * 2**30,) * 2)
from sonder.cli import main
from sonder_envs.resources import usable_cores
print(usable_cores())
main()
"""


def test_taskset_and_ulimit_are_read_from_the_process(tmp_path):
    command = [sys.executable, "-c", LIMITED, "train", "assistive-1", "--out", tmp_path / "run"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "1\n")
    assert done.stderr.endswith("of memory, and `ulimit -v` allows 3.0 GB\n")
    assert not (tmp_path / "run").exists()
