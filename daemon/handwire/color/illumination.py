"""Picks the forests that were trained in light most like a frame's (equations 1 to 4)."""

import cv2
import numpy as np

from handwire_kernels.arrays import F32, I32, U8, U32
from handwire_kernels.color_layout import WEIGHT_SUM

HSV_BINS = (6, 4, 4)
HISTOGRAM_BINS = 6 * 4 * 4
SAMPLE_SIZE = (80, 45)


def hsv_histogram(bgr: U8) -> F32:
    """The paper's global feature. It sums to 1."""
    sample = cv2.resize(bgr, SAMPLE_SIZE, interpolation=cv2.INTER_NEAREST)
    hsv = cv2.cvtColor(sample, cv2.COLOR_BGR2HSV)
    counts = cv2.calcHist([hsv], [0, 1, 2], None, HSV_BINS, [0, 180, 0, 256, 0, 256])
    return np.asarray(counts.ravel() / (SAMPLE_SIZE[0] * SAMPLE_SIZE[1]), np.float32)


def nearest(histograms: F32, histogram: F32, count: int | None = None) -> I32:
    offsets = histograms - histogram
    distances = np.einsum("ij,ij->i", offsets, offsets)
    return np.argsort(distances, kind="stable")[:count].astype(np.int32)


def decaying_weights(count: int, decay: float) -> U32:
    """Rounded along the running total, so that they sum to exactly WEIGHT_SUM."""
    running = np.cumsum(decay ** np.arange(count, dtype=np.float64))
    return np.asarray(np.diff(np.rint(running / running[-1] * WEIGHT_SUM), prepend=0), np.uint32)
