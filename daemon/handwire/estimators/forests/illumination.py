"""Picks the forests that were trained in light most like a frame's (equations 1 to 4)."""

import numpy as np

from handwire_kernels.arrays import U32
from handwire_kernels.color_layout import HISTOGRAM_BINS, WEIGHT_SUM
from handwire_kernels.cpu.light import hsv_histogram, nearest

__all__ = ["HISTOGRAM_BINS", "decaying_weights", "hsv_histogram", "nearest"]


def decaying_weights(count: int, decay: float) -> U32:
    """Return falling weights, rounded so that they sum to exactly WEIGHT_SUM."""
    running = np.cumsum(decay ** np.arange(count, dtype=np.float64))
    return np.asarray(np.diff(np.rint(running / running[-1] * WEIGHT_SUM), prepend=0), np.uint32)
