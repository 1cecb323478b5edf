"""Compile a program with Numba, through a disk cache that cannot serve the wrong kernel.

A kernel is named by a hash of everything that shapes its machine code, so an entry is never
stale. Numba caches only functions that have a source file, so one is written, but the code that
runs is always the text printed in this process.
"""

import hashlib
import inspect
import os
import sys
import tempfile
import threading
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from llvmlite import binding

from .. import __version__
from .._graph.precision import Precision
from . import numba_primitives
from .cpu_printer import ARGUMENTS, print_program
from .programs import Program

_OPTIONS = {"error_model": "numpy"}  # Python's zero-division checks would stop vectorisation
_TOOLCHAIN = repr(
    (
        __version__,
        numba.__version__,
        _OPTIONS,
        inspect.getsource(numba_primitives),
        binding.get_host_cpu_name(),
        binding.get_host_cpu_features().flatten(),
    )
)
COMPILED: dict[str, Any] = {}  # keeps the machine code alive; drivers hold bare addresses
_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child forked in mid-compilation would inherit Numba's locks with no thread to free them.
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling._at_fork_reinit,  # type: ignore[attr-defined]
    )


def cache_folder() -> Path:
    if chosen := os.environ.get("BOXLOSS_CACHE_DIR"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "boxloss")


def _source_file(name: str, source: str) -> Path:
    path = cache_folder() / f"{name}.py"
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch, path.name)
            draft.write_text(source)
            os.utime(draft, (1e9, 1e9))  # Numba keys on the time; racing writers must agree on it
            draft.replace(path)
    return path


def _compile(name: str, source: str, precision: Precision, *, cache: bool) -> Any:
    module = sys.modules[name] = ModuleType(name)  # Numba finds a cached kernel's module by name
    vars(module).update(numba_primitives.NAMESPACE)
    filename = str(_source_file(name, source)) if cache else f"<{name}>"
    exec(compile(source, filename, "exec"), vars(module))
    types = numba.types
    pointers = [types.CPointer(getattr(types, precision.name))] * 4
    signature = types.intc(*pointers, *[types.intp] * 3, types.CPointer(types.float64))
    return numba.cfunc(signature, cache=cache, **_OPTIONS)(getattr(module, name))


def kernel_address(program: Program, precision: Precision) -> int:
    listing = print_program(program, precision)
    arrays = [f"{array} = stack_array{precision.bits}()" for array in listing.arrays]
    body = "".join(f"    {line}\n" for line in (*arrays, *listing.lines))
    name = "boxloss_kernel_" + hashlib.sha256((_TOOLCHAIN + body).encode()).hexdigest()[:32]
    with _compiling:
        if name not in COMPILED:
            source = f"def {name}({', '.join(ARGUMENTS)}):\n{body}"
            try:
                COMPILED[name] = _compile(name, source, precision, cache=True)
            except Exception:  # an unwritable, full or damaged cache costs only time
                COMPILED[name] = _compile(name, source, precision, cache=False)
        return int(COMPILED[name].address)
