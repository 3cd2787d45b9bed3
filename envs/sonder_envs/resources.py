"""How many cores and how much memory this process was given.

The machine's totals are wrong inside a container, a batch job, `taskset` or `ulimit -v`.
"""

import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

from sonder_envs.errors import InputError

PROC = Path("/proc/self")
MB, GB = 2**20, 2**30


class Limit(NamedTuple):
    """`source` says who set it, as in "the container allows"."""

    size: int
    source: str


class Footprint(NamedTuple):
    """What a program takes before any arrays. Libraries and threads map far more than they fill."""

    resident: int
    mapped: int


WITHOUT_TORCH = Footprint(200 * MB, 800 * MB)
WITH_TORCH = Footprint(500 * MB, 2560 * MB)
RAY = Footprint(250 * MB, 1536 * MB)
"""What a private Ray adds: its own processes, and its threads and object store in each of ours."""


@cache
def usable_cores() -> int:
    counts = [len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1]
    for folder in _cgroups("cpu"):
        quota = _numbers(folder / "cpu.max") or [
            *_numbers(folder / "cpu.cfs_quota_us"),
            *_numbers(folder / "cpu.cfs_period_us"),
        ]
        if len(quota) == 2 and min(quota) > 0:
            counts.append(max(1, quota[0] // quota[1]))
    if given := _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE"):
        counts.append(given)
    return min(counts)


def memory_limit() -> Limit:
    """For this process and those that it starts, together."""
    limits = [Limit(psutil.virtual_memory().total, "the machine has"), *_cgroup_memory()]
    if megabytes := _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE"):
        limits.append(Limit(megabytes * MB, "Slurm allows"))
    return min(limits)


def address_limit() -> Limit | None:
    """For each process alone. It counts all that is mapped, whether or not it is used."""
    if sys.platform != "linux":
        return None
    import resource

    sizes = {"-v": resource.RLIMIT_AS, "-d": resource.RLIMIT_DATA}
    limits = [Limit(resource.getrlimit(n)[0], f"`ulimit {key}` allows") for key, n in sizes.items()]
    return min((limit for limit in limits if limit.size != resource.RLIM_INFINITY), default=None)


def spare_memory() -> int:
    """How many more bytes this process can take now."""
    used = psutil.Process().memory_info()
    spare = min(psutil.virtual_memory().available, memory_limit().size - used.rss)
    if limit := address_limit():
        spare = min(spare, limit.size - used.vms)
    return max(0, spare)


def require_memory(arrays: int, *programs: Footprint, subject: str, advice: str = "") -> None:
    """Refuses work that cannot fit. `advice` says how to make its arrays smaller."""
    resident, mapped = (sum(sizes) for sizes in zip(*programs, strict=True))
    for limit, fixed in ((memory_limit(), resident), (address_limit(), mapped)):
        if limit and arrays + fixed > limit.size:
            needed = math.ceil((arrays + fixed) / GB * 10) / 10
            raise InputError(
                f"{subject} needs about {needed:,.1f} GB of memory, and {limit.source} "
                f"{math.floor(limit.size / GB * 10) / 10:,.1f} GB"
                + (f"; {advice}" if advice and fixed < limit.size else "")
            )


@cache
def _cgroup_memory() -> list[Limit]:
    # Past `memory.high` a process is not killed, but without swap it all but stops.
    names = ("memory.max", "memory.high", "memory.limit_in_bytes")
    return [
        Limit(size, "this container or job allows")
        for folder in _cgroups("memory")
        for name in names
        for size in _numbers(folder / name)
    ]


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's groups in both versions, with their ancestors, whose limits also hold."""
    groups = {}
    for line in _text(PROC / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _text(PROC / "mountinfo").splitlines():
        fields = line.split(" ")
        kind, options = fields[-3], fields[-1].split(",")
        if kind in groups and (kind == "cgroup2" or controller in options):
            root, mount = map(_unescaped, fields[3:5])
            # A container may see only its own part of the tree, mounted as the whole.
            own = groups[kind].relative_to(root) if groups[kind].is_relative_to(root) else Path()
            yield from (mount / level for level in (own, *own.parents))


def _unescaped(field: str) -> Path:
    return Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field))


def _numbers(file: Path) -> list[int]:
    """Empty for a file that is missing, or that says "max"."""
    with suppress(ValueError):
        return [int(word) for word in _text(file).split()]
    return []


def _text(file: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(file.read_bytes())
    return ""


def _slurm(name: str) -> int:
    """Some sites do not enforce a job's share, and then only its variables tell it."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0
