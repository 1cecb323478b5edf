"""The text of the prebuilt kernel module. `setup.py` compiles it once per instruction set."""

from collections.abc import Callable, Iterator, Mapping

from .._graph.precision import PRECISIONS
from .cpu_printer import BLOCK, print_program
from .programs import ROLES, Program, exponentials, prebuilt_programs

_HEADER = """
cdef int {name}(const {real}* a, const {real}* b, output{bits} out, output{bits} vector,
        Py_ssize_t n, Py_ssize_t m, Py_ssize_t stride, const double* parameters) noexcept nogil:
    cdef Py_ssize_t i, j, first, padded
    cdef uint{bits}_t faults, marks"""


def _functions(key: str, program: Program) -> Iterator[str]:
    for precision in PRECISIONS.values():
        listing = print_program(program, precision)
        name, real = f"{key}_{precision.name}", "float" if precision.bits == 32 else "double"
        yield _HEADER.format(name=name, real=real, bits=precision.bits)
        yield from (f"    cdef {real} {local}" for local in listing.reals)
        yield from (f"    cdef bint {local}" for local in listing.conditions)
        yield from (f"    cdef {real}[{BLOCK}] {local}" for local in listing.arrays)
        yield from (f"    {line}" for line in listing.lines)
        yield f'ADDRESSES["{name}"] = <size_t>&{name}'


def _source(programs: Mapping[str, Callable[[], Program]]) -> str:
    lines = ['include "primitives.pxi"', "ADDRESSES = {}"]
    for key, build in programs.items():
        lines += _functions(key, build())
    return "\n".join(lines) + "\n"


def generated_files() -> dict[str, str]:
    return {
        "kernels.pyx": _source(prebuilt_programs()),
        "roles.pxi": "cdef enum Role:\n"
        + "".join(f"    {role.upper()}\n" for role in (*ROLES, "role_count")),
        "exponential.pxi": _source(exponentials()),
    }
