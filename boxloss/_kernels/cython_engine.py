"""The text of the prebuilt kernel module. `setup.py` compiles it once per instruction set."""

from .._graph.precision import PRECISIONS
from .printer import BLOCK, print_program
from .programs import prebuilt_programs

_HEADER = """
cdef int {name}(const {real}* a, const {real}* b, output{bits} out, output{bits} vector,
        Py_ssize_t n, Py_ssize_t m, Py_ssize_t stride, const double* parameters) noexcept nogil:
    cdef Py_ssize_t i, j, padded
    cdef uint{bits}_t faults"""


def module_source() -> str:
    lines = ['include "primitives.pxi"', "ADDRESSES = {}"]
    for key, build in prebuilt_programs().items():
        program = build()
        for precision in PRECISIONS.values():
            listing = print_program(program, precision)
            name, real = f"{key}_{precision.name}", "float" if precision.bits == 32 else "double"
            lines.append(_HEADER.format(name=name, real=real, bits=precision.bits))
            lines += [f"    cdef {real} {local}" for local in listing.reals]
            lines += [f"    cdef bint {local}" for local in listing.conditions]
            lines += [f"    cdef {real}[{BLOCK}] {local}" for local in listing.arrays]
            lines += [f"    {line}" for line in listing.lines]
            lines.append(f'ADDRESSES["{name}"] = <size_t>&{name}')
    return "\n".join(lines) + "\n"
