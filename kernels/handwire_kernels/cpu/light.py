"""A frame's light, and the forests trained in the most like it. Twin of `cuda/light.cu`."""

import cv2
import numpy as np

from handwire_kernels.arrays import F32, I32, U8
from handwire_kernels.color_layout import (
    HUE_BINS,
    LIGHT_SAMPLES_ACROSS,
    LIGHT_SAMPLES_DOWN,
    SATURATION_BINS,
    VALUE_BINS,
)


def hsv_histogram(bgr: U8) -> F32:
    """Return the paper's global feature, which sums to 1."""
    size, bins = (LIGHT_SAMPLES_ACROSS, LIGHT_SAMPLES_DOWN), (HUE_BINS, SATURATION_BINS, VALUE_BINS)
    hsv = cv2.cvtColor(cv2.resize(bgr, size, interpolation=cv2.INTER_NEAREST), cv2.COLOR_BGR2HSV)
    counts = cv2.calcHist([hsv], [0, 1, 2], None, bins, [0, 180, 0, 256, 0, 256])
    return np.asarray(counts.ravel() / (size[0] * size[1]), np.float32)


def nearest(histograms: F32, histogram: F32, count: int | None = None) -> I32:
    offsets = histograms - histogram
    distances = np.einsum("ij,ij->i", offsets, offsets)
    return np.argsort(distances, kind="stable")[:count].astype(np.int32)
