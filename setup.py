"""Print the kernels from the formulas, and compile them with the Cython drivers in `_ext/`."""

import importlib
import importlib.util
import os
import platform
import shlex
import subprocess
import sys
import sysconfig
import types
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

STAGE = Path("build", "generated", "boxloss", "_native")
# Contraction and fast-math stay off, so that every instruction set and Numba give the same bits.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-trapping-math", "-fno-math-errno"]
FLAGS += ["-fno-strict-aliasing", "-fno-wrapv", "-Wno-sign-compare", "-Wno-unused-function"]
FLAGS += ["-Wno-misleading-indentation"]
INSTRUCTION_SETS = {"baseline": []}
if platform.machine().lower() in ("x86_64", "amd64"):
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma"]
    INSTRUCTION_SETS["avx512"] = ["-mavx512f", "-mavx512vl", "-mavx512dq", "-mavx512bw"]


def is_clang():
    """It takes -mno-fma to turn AVX-512 off too, and keeps to -ffp-contract=off without it."""
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")
    try:
        return b"clang" in subprocess.run([*compiler, "--version"], capture_output=True).stdout
    except OSError:
        return False


# The exponentials of a softmax are the one place that fuses multiplies and adds: both engines
# share them, and they are most of its time.
PER_INSTRUCTION_SET = {
    "kernels": ["-mno-fma"] * (len(INSTRUCTION_SETS) > 1 and not is_clang()),
    "loops": ["-ffp-contract=fast"],
}

CHECKED = os.environ.get("BOXLOSS_CHECKED_BUILD") == "1"  # bounds checks and AddressSanitizer
SANITIZER = ["-fsanitize=address", "-fno-omit-frame-pointer", "-O1", "-g1"] if CHECKED else []


def generated_files():
    # A bare package object: the real `boxloss/__init__.py` is for the built library.
    package = sys.modules["boxloss"] = types.ModuleType("boxloss")
    package.__path__ = [str(Path("boxloss").resolve())]
    return importlib.import_module("boxloss._kernels.cython_engine").generated_files()


def stage(name, text):
    """Write a source file into the build folder. An unchanged one is not rebuilt."""
    path = STAGE / name
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.write_text(text, encoding="utf-8")
    return str(path)


def extension(name, source, flags=(), depends=()):
    include_dirs = [numpy.get_include()]
    if name == "json_records":  # pysimdjson's wheel carries simdjson's source
        include_dirs += importlib.util.find_spec("simdjson").submodule_search_locations
        flags = ["-std=c++17", "-DNDEBUG", "-fvisibility=hidden"]
    return Extension(
        f"boxloss._native.{name}",
        [source],
        depends=list(depends),
        include_dirs=include_dirs,
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        extra_compile_args=[*FLAGS, *flags, *SANITIZER],
        extra_link_args=SANITIZER,
    )


def extensions():
    STAGE.mkdir(parents=True, exist_ok=True)
    for package in (STAGE, STAGE.parent):
        (package / "__init__.py").touch()
    sources = [stage(name, text) for name, text in generated_files().items()]
    sources += [
        stage(p.name, p.read_text(encoding="utf-8")) for p in sorted(Path("_ext").iterdir())
    ]
    translated = cythonize(
        [extension(Path(source).stem, source) for source in sources if source.endswith(".pyx")],
        include_path=[str(STAGE.parents[1])],
        force=CHECKED,
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    )
    for module in translated:
        name = module.name.rpartition(".")[2]
        if name not in PER_INSTRUCTION_SET:
            yield module
            continue
        for suffix, flags in INSTRUCTION_SETS.items():
            renamed = f'#define PyInit_{name} PyInit_{name}_{suffix}\n#include "{name}.c"\n'
            source = stage(f"{name}_{suffix}.c", renamed)
            yield extension(
                f"{name}_{suffix}", source, flags + PER_INSTRUCTION_SET[name], module.sources
            )


setup(
    packages=[*find_packages(include=["boxloss", "boxloss.*"]), "boxloss._onnx_ops"],
    package_dir={"boxloss._onnx_ops": "onnx_ops"},
    ext_modules=[] if "sdist" in sys.argv else list(extensions()),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
