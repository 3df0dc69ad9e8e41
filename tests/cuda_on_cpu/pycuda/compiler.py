import ctypes
import os
import re
import struct
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from pycuda import driver

HEADER = Path(__file__).parent.parent / "cuda_on_cpu.h"
GXX = ["g++", "-std=c++17", "-O2", "-ffp-contract=off", "-fno-strict-aliasing", "-shared", "-fPIC"]
TRAP_MISALIGNED = ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]  # as a card does


@cache
def _build(source):
    kernels = re.findall(r"__global__ void (\w+)\(", source)
    exports = "".join(f"\nEXPORT({kernel})" for kernel in kernels)
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/kernels.so"
        prelude = [f"-DSHARED_BYTES={driver.SHARED_BYTES}", "-include", HEADER]
        subprocess.run(
            [*GXX, *TRAP_MISALIGNED, *prelude, "-fno-gnu-unique", "-x", "c++", "-", "-o", library],
            input=source + exports,
            text=True,
            check=True,
        )
        return ctypes.CDLL(library)


class SourceModule:
    def __init__(self, source, no_extern_c, options, cache_dir=None):
        if cache_dir is None:  # PyCUDA makes its cache folder, or fails
            caches = os.environ.get("XDG_CACHE_HOME", "~/.cache")
            Path(caches, "pycuda").expanduser().mkdir(parents=True, exist_ok=True)
        driver.need_context()
        self._library = _build(source)

    def get_function(self, name):
        return _Function(getattr(self._library, f"launch_{name}"))


class _Function:
    def __init__(self, launch):
        launch.restype = ctypes.c_bool
        self._launch = launch
        self._limits = {"shared": 48 << 10}

    def prepare(self, types):
        self._types = types

    def set_attribute(self, attribute, value):
        self._limits[attribute] = value

    def prepared_async_call(self, grid, block, stream, *arguments, shared_size):
        if min(grid) < 1 or not 1 <= block[0] <= 1024 or shared_size > self._limits["shared"]:
            raise driver.Error("invalid launch")
        driver.count_launch()
        packed = [struct.pack(*pair) for pair in zip(self._types, arguments, strict=True)]
        pointers = (ctypes.c_char_p * len(packed))(*packed)
        sizes = (ctypes.c_int * len(packed))(*map(len, packed))

        def run():
            if not self._launch(*grid, block[0], shared_size, pointers, sizes, len(packed)):
                raise driver.Error("the arguments do not match the kernel's parameters")

        stream.enqueue(run)
