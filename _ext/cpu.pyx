"""Choose, once, the widest instruction set that this CPU runs."""

import os
from importlib import import_module

from .abi cimport BLOCK, VECTOR_BYTES

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define SUPPORTS(feature) __builtin_cpu_supports(feature)
    #else
    #define SUPPORTS(feature) 0
    #endif
    """
    bint avx2 'SUPPORTS("avx2")'
    bint fma 'SUPPORTS("fma")'
    bint avx512f 'SUPPORTS("avx512f")'
    bint avx512vl 'SUPPORTS("avx512vl")'
    bint avx512dq 'SUPPORTS("avx512dq")'
    bint avx512bw 'SUPPORTS("avx512bw")'

TILE_SHAPE = (BLOCK, VECTOR_BYTES)
AVAILABLE = ["baseline"]
if avx2 and fma:
    AVAILABLE.append("avx2")
if avx512f and avx512vl and avx512dq and avx512bw:
    AVAILABLE.append("avx512")

ACTIVE = os.environ.get("BOXLOSS_SIMD") or AVAILABLE[len(AVAILABLE) - 1]
if ACTIVE not in AVAILABLE:
    raise ValueError(f"BOXLOSS_SIMD must be one of {AVAILABLE} on this CPU; got {ACTIVE!r}")


def load(name):
    return import_module(f"boxloss._native.{name}_{ACTIVE}")


cdef const Loops* tables = <const Loops*><size_t>load("loops").TABLES


cdef const Loops* host_loops(bint wide) noexcept nogil:
    return &tables[wide]
