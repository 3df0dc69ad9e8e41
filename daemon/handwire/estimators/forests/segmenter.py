"""The paper's multi-model segmenter. With a pool of one it is the single-model segmenter."""

from typing import cast

import cv2

from handwire.estimators.forests.illumination import decaying_weights, hsv_histogram, nearest
from handwire.estimators.forests.model import ForestModel
from handwire.estimators.forests.tables import tabulate
from handwire_kernels.arrays import U8
from handwire_kernels.backend import Backend
from handwire_kernels.color_layout import ForestPool


def forest_pool(model: ForestModel) -> ForestPool:
    count = min(model.settings.neighbours, len(model.forests))
    weights = decaying_weights(count, model.settings.decay)
    return ForestPool(tabulate(model.forests), model.histograms, weights)


class Segmenter:
    def __init__(self, model: ForestModel, backend: Backend) -> None:
        self._pool = forest_pool(model)
        self._decay = model.settings.decay
        self._kernel = backend.color_kernel(self._pool.tables)

    def probability(self, bgr: U8, without: int | None = None) -> U8:
        """Return each pixel's probability of being a hand, 0 to 255, valid until the next call.

        The forest `without` is left out, unless it is the only one.
        """
        forests, weights = nearest(self._pool.histograms, hsv_histogram(bgr)), self._pool.weights
        if without is not None and len(forests) > 1:
            forests = forests[forests != without]
            weights = decaying_weights(min(len(weights), len(forests)), self._decay)
        return self._kernel.fuse(bgr, forests[: len(weights)], weights)


def shrink(image: U8, width: int) -> U8:
    """Bring a wider image down to `width`."""
    if image.shape[1] <= width:
        return image
    height = max(1, round(image.shape[0] * width / image.shape[1]))
    # Area averaging is slow except at half size. This averages four samples at any size.
    return cast(U8, cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR))
