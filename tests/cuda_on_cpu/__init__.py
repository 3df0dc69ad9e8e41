"""Runs the `.cu` files on the CPU, under the real PyCUDA, with stand-ins for the driver and nvcc.

`python tests/cuda_on_cpu/__init__.py COMMAND...` runs a command with them.
"""

import ctypes
import hashlib
import os
import re
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Where `install-pycuda` puts it: out of sight of the tests that expect no GPU.
PYCUDA_FOLDER = Path(sys.prefix, "pycuda-for-tests")
SHARED_BYTES = 96 << 10


@cache
def pycuda_extension():
    """The path of PyCUDA's compiled part, or None if PyCUDA is not installed."""
    sys.path.append(str(PYCUDA_FOLDER))
    return (spec := find_spec("pycuda")) and next(Path(spec.origin).parent.glob("_driver*.so"))


@cache
def build_folder():
    """Build the stand-in driver if need be, and return its folder."""
    # PyCUDA loads only if every function that it names exists. The unused ones fail.
    names = sorted(set(re.findall(rb"(?<=\0)cu[A-Z]\w+(?=\0)", pycuda_extension().read_bytes())))
    unused = b"".join(b"__attribute__((weak)) int %s(void) { return 801; }\n" % n for n in names)
    sources = [(HERE / name).read_bytes() for name in ("driver.cpp", "cuda_on_cpu.h", "nvcc")]
    digest = hashlib.sha1(b"".join([unused, *sources])).hexdigest()[:16]
    folder = HERE.parents[1] / "build/cuda-on-cpu" / digest
    if not (folder / "libcuda.so.1").exists():
        folder.mkdir(parents=True, exist_ok=True)
        own = folder / f"{os.getpid()}.so"  # other test processes may be building it too
        options = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", f"-DSHARED_BYTES={SHARED_BYTES}"]
        command = ["g++", *options, "-o", own, HERE / "driver.cpp", "-x", "c", "-", "-ldl"]
        subprocess.run(command, input=unused, check=True)
        own.replace(folder / "libcuda.so.1")
    return folder


@cache
def driver():
    """Load the stand-in driver, so that PyCUDA in this process finds it and no other."""
    return ctypes.CDLL(str(build_folder() / "libcuda.so.1"))


def environment():
    """The variables under which PyCUDA finds the stand-ins."""

    def ahead(folder, name):
        return os.pathsep.join(filter(None, [str(folder), os.environ.get(name)]))

    return {
        "PATH": ahead(HERE, "PATH"),
        "LD_LIBRARY_PATH": ahead(build_folder(), "LD_LIBRARY_PATH"),
        "PYTHONPATH": ahead(PYCUDA_FOLDER, "PYTHONPATH"),
        "PYCUDA_DISABLE_CACHE": "1",  # the stand-in for nvcc has its own
        "CUDA_VISIBLE_DEVICES": "0",
        "CUDA_ON_CPU_BUILD": str(build_folder()),
        "CUDA_ON_CPU_SHARED_BYTES": str(SHARED_BYTES),
    }


if __name__ == "__main__":
    os.execvpe(sys.argv[1], sys.argv[1:], os.environ | environment())
