"""Runs the palm detector, and turns its grids into crops for the landmark network.

The detector answers on two grids, with cells of 8 and 16 pixels and several anchors in each cell.
An anchor holds the log odds of a palm and then, in input pixels from the cell's centre: the palm's
centre, its size, the wrist, and the middle finger's knuckle.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from handwire.estimators.joints.crops import Crop, angle_of
from handwire.estimators.joints.landmarks import RunNetwork
from handwire_kernels.arrays import F64, U8

ANCHOR_VALUES = 8
SIDE_MULTIPLE = 32  # the detector halves its input five times
CROP_OVER_PALM = 2.6
MAX_PALMS = 16


@dataclass(frozen=True)
class Palm:
    score: float  # log odds
    centre: F64  # source pixels
    size: float
    direction: F64  # from the wrist to the middle finger's knuckle

    @property
    def crop(self) -> Crop:
        angle = angle_of(self.direction)
        x, y = self.centre + self.size / 2 * np.array([math.sin(angle), -math.cos(angle)])
        return Crop(x, y, CROP_OVER_PALM * self.size, angle)


def shrunk(bgr: U8, area: int) -> tuple[U8, float]:
    """Scale a frame to about `area` pixels for the detector. Returns it with the scale."""
    height, width = bgr.shape[:2]
    longer, shorter = max(height, width), min(height, width)
    cells = round(math.sqrt(area * min(longer / shorter, 4)) / SIDE_MULTIPLE)
    scale = cells * SIDE_MULTIPLE / longer
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    if scale < 0.5:  # nearly as smooth as one area filter, and several times faster
        bgr = np.asarray(cv2.resize(bgr, (2 * size[0], 2 * size[1])), np.uint8)
    small = cv2.resize(bgr, size)
    below, beside = -size[1] % SIDE_MULTIPLE, -size[0] % SIDE_MULTIPLE
    padded = cv2.copyMakeBorder(small, 0, below, 0, beside, cv2.BORDER_CONSTANT)
    return np.asarray(padded, np.uint8), scale


def find_palms(network: RunNetwork, bgr: U8, area: int, min_score: float) -> list[Palm]:
    """Return the palms in the frame, scaled to about `area` pixels, the likeliest first."""
    picture, scale = shrunk(bgr, area)
    found = []
    for grid in network(picture[None, ..., ::-1]):
        anchors = grid.reshape(*grid.shape[1:3], -1, ANCHOR_VALUES)
        rows, columns, _ = where = np.nonzero(anchors[..., 0] > min_score)
        values = anchors[where].astype(float)
        values[:, 1:3] += (np.stack([columns, rows], 1) + 0.5) * (len(picture) / len(anchors))
        values[:, 1:] /= scale
        found.append(values[values[:, 3] > 0])
    return _merged(np.concatenate(found))


def find_palms_in(
    network: RunNetwork, bgr: U8, view: Crop, pixels: int, min_score: float
) -> list[Palm]:
    """Return the palms in one square of the frame, which the detector sees `pixels` wide."""
    turn = view.axes[:2, :2]
    return [
        Palm(
            palm.score,
            ((palm.centre + 0.5) / pixels - 0.5) @ turn * view.size + (view.x, view.y),
            palm.size * view.size / pixels,
            palm.direction @ turn,
        )
        for palm in find_palms(network, view.cut(bgr, pixels), pixels**2, min_score)
    ]


def _merged(anchors: F64) -> list[Palm]:
    """Average the anchors that point at one palm."""
    palms: list[Palm] = []
    while len(anchors) and len(palms) < MAX_PALMS:
        best = anchors[anchors[:, 0].argmax()]
        same = np.linalg.norm(anchors[:, 1:3] - best[1:3], axis=1) < 0.3 * best[3]
        mean = np.average(anchors[same], 0, np.exp(np.minimum(anchors[same, 0], 1)))
        palms.append(Palm(best[0], mean[1:3] - 0.5, mean[3], mean[6:8] - mean[4:6]))
        anchors = anchors[~same]
    return palms
