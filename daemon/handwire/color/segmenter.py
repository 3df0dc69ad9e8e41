"""The paper's multi-model segmenter. With a pool of one it is the single-model segmenter."""

from typing import cast

import cv2

from handwire.color.illumination import decaying_weights, hsv_histogram, nearest
from handwire.color.model import ColorModel
from handwire.color.tables import tabulate
from handwire_kernels.arrays import U8
from handwire_kernels.backend import Backend


class Segmenter:
    def __init__(self, model: ColorModel, backend: Backend) -> None:
        self._histograms = model.histograms
        count = min(model.settings.neighbours, len(model.forests))
        self._weights = decaying_weights(count, model.settings.decay)
        self._kernel = backend.color_kernel(tabulate(model.forests))

    def probability(self, bgr: U8) -> U8:
        """(h, w), 0..255. Valid until the next call."""
        forests = nearest(self._histograms, hsv_histogram(bgr), len(self._weights))
        return self._kernel.fuse(bgr, forests, self._weights)


def shrink(image: U8, width: int) -> U8:
    """Bring a wider image down to `width`."""
    if image.shape[1] <= width:
        return image
    height = max(1, round(image.shape[0] * width / image.shape[1]))
    # Area averaging is slow except at half size. This averages four samples at any size.
    return cast(U8, cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR))
