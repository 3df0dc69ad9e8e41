"""Shortens the first start by compiling kernels on the spare cores, in other processes.

Numba compiles on one thread. While the tracker works through its kernels in their usual order, the
other processes take those that it needs last, and leave them in the cache for it.
"""

import gc
import os
import subprocess
import sys
import threading
from functools import cache

import numpy as np

from handwire.estimators.base import Options
from handwire.estimators.depth.estimator import DepthEstimator
from handwire.estimators.depth.model import PoseModel
from handwire.estimators.masks import regions
from handwire.estimators.masks.model import ColorModel
from handwire.frame import Frame
from handwire.models.store import shipped_model
from handwire_kernels.cores import cores
from handwire_kernels.cpu import CpuBackend, edges, pose
from handwire_kernels.jit import is_cached, is_compiled
from handwire_kernels.mask_layout import CELLS_ACROSS, CELLS_DOWN, LOGITS


def _depth() -> None:
    DepthEstimator(shipped_model(PoseModel), CpuBackend(), Options())


def _regions() -> None:
    logits = np.zeros((LOGITS, CELLS_DOWN, CELLS_ACROSS), np.float32)
    regions.find_regions(logits, regions.NO_HANDS, regions.MIN_CONFIDENCE)


def _edges() -> None:
    network, frame = shipped_model(ColorModel).network, Frame.blank(color=True, depth=False)
    assert network
    list(CpuBackend().mask_kernel(network, None).segment([frame.images["color"]]))


# The longest first. Each has the image that needs it, a module of its kernels, and a rehearsal.
TASKS = {
    "depth": ("depth_mm", pose, _depth),
    "regions": ("color", regions, _regions),
    "edges": ("color", edges, _edges),
}


def compile_on_spare_cores(sample: Frame) -> None:
    """Start to compile what frames like this one need, unless the cache has it. Return at once."""
    _start(tuple(name for name, (image, *_) in TASKS.items() if image in sample.images))


@cache
def _start(names: tuple[str, ...]) -> None:
    missing = [name for name in names if is_cached() and not is_compiled(TASKS[name][1])]
    spare = min(cores() - 1, len(missing))
    for first in range(spare):
        threading.Thread(target=_run_apart, args=missing[first::spare], daemon=True).start()


def _run_apart(*names: str) -> None:
    """Run the tasks in another process. If it fails, the tracker compiles their kernels itself."""
    command, quiet = [sys.executable, "-P", "-m", __name__, *names], subprocess.DEVNULL
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet) as process:
        process.wait()


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # the pipe closes when the parent ends, however it ends
    os._exit(0)


if __name__ == "__main__":
    gc.disable()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    for task in sys.argv[1:]:
        TASKS[task][2]()
