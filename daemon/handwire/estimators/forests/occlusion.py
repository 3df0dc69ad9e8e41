"""Splits a segment made of both hands, by where each hand was a frame ago."""

import math

import cv2
import numpy as np

from handwire.estimators.forests.segments import Segment, find_segments
from handwire.estimators.forests.superpixels import superpixels
from handwire.result import MASK_VALUES, Side
from handwire_kernels.arrays import U8

SUPERPIXELS_A_FRAME = 250
VOTERS = 5
MIN_COVERED = 0.7  # of both earlier hands together
MIN_COVERED_EACH = 0.25  # a sliver of overlap is a hand that has left, not one that touches


def labels_of(hands: dict[Side, Segment], shape: tuple[int, ...]) -> U8:
    labels = np.zeros(shape, np.uint8)
    for side, segment in hands.items():
        cv2.fillPoly(labels, [segment.contour], (MASK_VALUES[side],))
    return labels


def holds_both(segment: Segment, earlier: U8) -> bool:
    """Tell whether a segment covers both hands of `earlier`, the last frame's label image."""
    beneath = earlier[segment.window] * segment.inside
    overlaps = [int(np.count_nonzero(beneath == value)) for value in MASK_VALUES.values()]
    areas = [int(np.count_nonzero(earlier == value)) for value in MASK_VALUES.values()]
    return sum(overlaps) >= MIN_COVERED * sum(areas) and all(
        overlap > MIN_COVERED_EACH * area for overlap, area in zip(overlaps, areas, strict=True)
    )


def split(segment: Segment, bgr: U8, earlier: U8) -> dict[Side, Segment]:
    """Part two hands. A superpixel takes the earlier label under it, or its neighbours' vote."""
    step = max(2, round(math.sqrt(earlier.size / SUPERPIXELS_A_FRAME)))
    lab = np.asarray(cv2.cvtColor(bgr[segment.window], cv2.COLOR_BGR2Lab), np.uint8)
    owner, centres = superpixels(lab, segment.inside, step)
    inside = owner >= 0
    pairs = 3 * owner[inside] + earlier[segment.window][inside]
    beneath = np.bincount(pairs, minlength=3 * len(centres)).reshape(-1, 3)
    is_right = beneath[:, 2] > beneath[:, 1]
    is_known = beneath[:, 1:].any(axis=1)

    offsets = centres[~is_known, None, :2] - centres[None, is_known, :2]
    voters = np.argsort(np.square(offsets).sum(axis=2), axis=1)[:, :VOTERS]
    is_right[~is_known] = is_right[is_known][voters].mean(axis=1) > 0.5

    labels = np.zeros_like(earlier)
    labels[segment.window] = (1 + is_right[owner]) * inside
    parts = {side: find_segments(labels == value) for side, value in MASK_VALUES.items()}
    return {side: found[0] for side, found in parts.items() if found}
