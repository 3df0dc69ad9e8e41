"""Gives one hand its mask, from a crop around it in which its skeleton is drawn as a prompt."""

from dataclasses import dataclass
from typing import ClassVar, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

from handwire.errors import HandwireError, require
from handwire.estimators.arrays import Archive
from handwire.estimators.joints.crops import Crop, crop_around
from handwire_kernels.arrays import F64, I32, U8
from handwire_kernels.backend import Backend
from handwire_kernels.cpu.crops import with_channel
from handwire_kernels.crop_layout import BLACK_BORDER
from handwire_kernels.network_layout import Network, NetworkError

PIXELS = 96
CROP_OVER_KEYPOINTS = 1.5
BEYOND_WRIST = 0.06  # of the crop's side: where the mask ends
MIN_PIECE = 0.002  # of the crop's area: smaller pieces and holes are noise
DIGITS = np.array([[0, *range(first, first + 4)] for first in range(1, 21, 4)])
PALM = [0, 1, 5, 9, 13, 17]
FRACTION_BITS = 4


@dataclass(frozen=True)
class CropMaskModel:
    KIND: ClassVar[str] = "crop-mask"

    # From blue, green, red and the prompt to the logits of the four pixels in each 2x2 block.
    network: Network

    def check(self) -> Self:
        """Return the model, or raise if its network does not answer as `CropMasker` expects."""
        try:
            shapes = self.network.map_shapes(PIXELS, PIXELS)
        except NetworkError as error:
            raise HandwireError(str(error)) from error
        require(
            self.network.input_channels == 4
            and [shapes[each] for each in self.network.outputs] == [(PIXELS // 2, PIXELS // 2, 4)],
            "the crop mask network has the wrong input or output",
        )
        return self

    def to_arrays(self) -> dict[str, ArrayLike]:
        return dict(self.network.to_arrays("network", np.float16))

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        return cls(archive.network("network")).check()


class CropMasker:
    def __init__(self, model: CropMaskModel, backend: Backend) -> None:
        self._network = backend.network(model.network)

    def contours(self, bgr: U8, keypoints: F64) -> list[I32]:
        """Return the borders of the hand's pieces and holes, in source pixels. There may be none.

        `keypoints` is (21, 2) source pixels. The mask ends at the wrist and leaves held things out.
        """
        crop = mask_crop(keypoints)
        points = in_crop(crop, keypoints)
        [[[blocks]]] = self._network.run_crops(
            bgr, [crop.warp(PIXELS, BLACK_BORDER)], [_prompt(points)]
        )
        # Moving a block's rows as 8-byte items is several times quicker than moving its pixels.
        pairs = np.ascontiguousarray(blocks.view(np.uint64).swapaxes(1, 2))
        rows = int(points[:, 1].max() + BEYOND_WRIST * PIXELS) + 1
        logits = pairs.view(np.float32).reshape(PIXELS, PIXELS)[:rows]
        # A large hand is traced on a finer grid, so that its borders have no steps.
        zoom = 2 if crop.size > 1.5 * PIXELS else 1
        is_hand = cv2.resize(logits, None, fx=zoom, fy=zoom) > 0
        borders, _ = cv2.findContours(
            is_hand.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )
        side = zoom * PIXELS
        steps = crop.axes[:2, :2].T * (crop.size / side)
        to_source = np.column_stack([steps, (crop.x, crop.y) - steps.sum(axis=1) * (side - 1) / 2])
        last = np.array([bgr.shape[1] - 1, bgr.shape[0] - 1], np.int32)
        contours = [
            np.asarray(
                np.minimum(np.maximum(cv2.transform(border, to_source)[:, 0], 0), last), np.int32
            )
            for border in borders
            if cv2.contourArea(border) >= MIN_PIECE * side**2
        ]
        return [contour for contour in contours if cv2.contourArea(contour) > 0]


def mask_crop(keypoints: F64) -> Crop:
    """Return the crop in which the hand stands upright, with a margin round all its keypoints."""
    turned = crop_around(keypoints)
    axes = turned.axes[:2, :2]
    upright = keypoints[:, :2] @ axes.T
    low, high = upright.min(axis=0), upright.max(axis=0)
    x, y = (low + high) / 2 @ axes
    return Crop(x, y, max(CROP_OVER_KEYPOINTS * (high - low).max(), 1.0), turned.angle)


def in_crop(crop: Crop, keypoints: F64) -> F64:
    """Convert source pixels to the pixels of the crop as the network sees it."""
    centred = (keypoints[:, :2] - (crop.x, crop.y)) @ crop.axes[:2, :2].T
    return np.asarray(centred * (PIXELS / crop.size) + (PIXELS - 1) / 2)


def prompted(picture: U8, points: F64) -> U8:
    """Return the crop's picture with the skeleton as its fourth channel."""
    return with_channel(picture, _prompt(points))


def _prompt(points: F64) -> U8:
    fixed = (points * (1 << FRACTION_BITS)).astype(np.int32)
    prompt = np.zeros((PIXELS, PIXELS), np.uint8)
    cv2.fillConvexPoly(prompt, cv2.convexHull(fixed[PALM]), (128,), shift=FRACTION_BITS)
    cv2.polylines(prompt, list(fixed[DIGITS]), False, (255,), 2, shift=FRACTION_BITS)
    return prompt
