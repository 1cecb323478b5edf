"""How many CPUs and how much memory this process may use."""

import math
import os
import threading
from collections.abc import Callable, Sequence
from contextvars import copy_context
from functools import cache
from pathlib import Path
from typing import TypeVar

from ._wording import byte_size

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_OWN_GROUPS, _GROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_ALWAYS_FITS = 1 << 27  # smaller results skip the look at the system


def _fields(path: str | Path) -> list[str]:
    try:
        return Path(path).read_text().split()
    except OSError:
        return []


def _value_after(label: str, path: str | Path) -> int | None:
    fields = _fields(path)
    return int(fields[fields.index(label) + 1]) if label in fields else None


def _control_groups(controller: str) -> list[Path]:
    """The folders of this process's group and of those above it, under cgroup v2 and v1."""
    folders = []
    for line in _fields(_OWN_GROUPS):
        _, controllers, path = [*line.split(":", 2), "", ""][:3]
        if not controllers or controller in controllers.split(","):
            root, own = _GROUP_ROOT / (controllers and controller), Path(path.lstrip("/"))
            folders += [root / part for part in (own, *own.parents)]
    return folders


@cache
def _container_cpus() -> int | None:
    quotas = (
        _fields(folder / "cpu.max")
        or _fields(folder / "cpu.cfs_quota_us") + _fields(folder / "cpu.cfs_period_us")
        for folder in _control_groups("cpu")
    )
    limits = (own for own in quotas if len(own) == 2 and own[0].isdecimal())
    return min((math.ceil(int(quota) / int(period)) for quota, period in limits), default=None)


def _container_memory() -> list[int]:
    """What is left under each limit."""
    left = []
    for folder in _control_groups("memory"):
        for limit, used in (("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss")):
            if (allowance := "".join(_fields(folder / limit))).isdecimal():
                left.append(int(allowance) - (_value_after(used, folder / "memory.stat") or 0))
    return left


def default_threads() -> int:
    if setting := os.environ.get("BOXLOSS_THREADS"):
        if not setting.strip().isdecimal() or int(setting) < 1:
            raise ValueError(f"BOXLOSS_THREADS must be a positive integer; got {setting!r}")
        return int(setting)
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cpus, _container_cpus() or cpus)


def in_threads(
    work: Callable[[_Item], _Result], items: Sequence[_Item], threads: int | None = None
) -> list[_Result]:
    """`work` on each item, for work that releases the GIL. The first item to fail raises."""
    results: dict[int, _Result] = {}
    errors: dict[int, BaseException] = {}
    waiting = iter(range(len(items)))

    def serve() -> None:
        for at in waiting:
            try:
                results[at] = work(items[at])
            except BaseException as error:
                errors[at] = error
            if errors:
                return

    count = min(threads or default_threads(), len(items))
    helpers = [
        threading.Thread(target=copy_context().run, args=(serve,), daemon=True)
        for _ in range(count - 1)
    ]
    for helper in helpers:
        helper.start()
    serve()
    for helper in helpers:
        helper.join()
    if errors:
        raise errors[min(errors)]
    return [results[at] for at in range(len(items))]


def available_memory() -> int:
    """The least of free memory, the container's allowance and the address-space limit."""
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    free_kb = _value_after("MemAvailable:", "/proc/meminfo")
    limits = [page * os.sysconf("SC_PHYS_PAGES") if free_kb is None else free_kb * 1024]
    limits += _container_memory()
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        limits.append(address_space - page * int((_fields("/proc/self/statm") or ["0"])[0]))
    return max(min(limits), 0)


def check_fits(size: int, what: str, ways_out: str) -> None:
    """Refuse at once what Linux would grant, and then kill the process for touching."""
    if size > _ALWAYS_FITS and size > (available := available_memory()):
        raise MemoryError(
            f"{what} would take {byte_size(size)}, but {byte_size(available)} is available. "
            f"{ways_out}"
        )
