"""Poses of hands at work, and the things that they hold. All is in hand space."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from handwire.synthetic.hand import cross
from handwire_kernels.arrays import F64

THUMB_TIP, FINGER_TIPS = 4, [8, 12, 16, 20]
PAD_MM = 8  # from a fingertip's joint to what it touches


class Things(NamedTuple):
    capsules: F64 = np.empty((0, 2, 4))
    boxes: F64 = np.empty((0, 4, 3))  # each a centre and three half edges


def working_angles(closure: F64, random: np.random.Generator) -> F64:
    """Return (n, 5, 4) degrees, for closures from 0, a flat hand, to 1, a firm grip."""
    count, closure = len(closure), closure[:, None]

    def normal(mean: float | Sequence[int], spread: float | Sequence[int], width: int = 1) -> F64:
        return random.normal(mean, spread, (count, width))

    # The fingers that take no part in a grip hang looser, or are tucked away.
    slope = normal(0.03, 0.11) * np.sqrt(closure)
    curl = np.maximum(closure + slope * np.arange(4) + normal(0, 0.04, 4), 0)
    angles = np.empty((count, 5, 4))
    fan = random.random((count, 1)) ** 1.5 * (16, 3, -7, -20) + normal((-3, -1, 1, 2), 2.5, 4)
    angles[:, 1:, 0] = (fan + normal(-2, 4)) * (1 - 0.6 * closure)
    angles[:, 1:, 1] = curl * normal(62, 20) + normal(0, 6)
    angles[:, 1:, 2] = curl * normal(68, 20) + normal(5, 4, 4)
    angles[:, 1:, 3] = angles[:, 1:, 2] * normal(0.5, 0.15) + normal(0, 5, 4)
    opposition = np.minimum(2.5 * closure, 1)
    flat, opposed = normal((45, 8, 4, 0), (12, 6, 9, 12), 4), normal((28, 40, 10, 10), 12, 4)
    angles[:, 0] = flat + opposition * (opposed - flat)
    return angles


def held_thing(joints: F64, random: np.random.Generator) -> Things:
    """Return a block, a ball, a tool or a handle that fits the grip of (21, 3) joints."""
    thumb, finger = joints[THUMB_TIP], joints[FINGER_TIPS[:2]].mean(axis=0)
    pinch, gap_mm = (thumb + finger) / 2, float(np.linalg.norm(finger - thumb))
    across = (finger - thumb) / gap_mm
    outwards = pinch - joints[[0, 5, 9]].mean(axis=0) + random.normal(0, 25, 3)
    outwards -= across * (outwards @ across)
    outwards /= np.linalg.norm(outwards)
    half_mm = max(gap_mm / 2 - PAD_MM, 3)
    if (kind := random.random()) < 0.45:
        reach_mm, breadth_mm = np.exp(random.uniform(np.log(10), np.log(60), 2))
        edges = [half_mm * across, reach_mm * outwards, breadth_mm * cross(across, outwards)]
        return Things(boxes=np.array([[pinch + max(reach_mm - 18, 0) * outwards, *edges]]))
    if kind < 0.6:
        centre, axis, lengths_mm = pinch, outwards, random.uniform(1, 12, 2)
    elif kind < 0.72:
        centre, axis, lengths_mm = pinch, outwards, random.uniform((10, 20), (70, 130))
        half_mm = min(half_mm, random.uniform(4, 12))
    else:  # a handle or a bottle lies across the palm, inside the fingers
        ring = joints[[5, 6, 7, 8, 9, 10, 11, 12, 2, 4]]
        centre = ring.mean(axis=0) + np.array([-10, 0, 8])
        half_mm = max(np.linalg.norm((joints[9:13] - centre)[:, 1:], axis=1).mean() - 14, 8)
        axis, lengths_mm = random.normal((1, 0.25, 0), 0.12), random.uniform(15, 110, 2)
    ends = centre + np.outer(lengths_mm * (-1, 1), axis)
    return Things(capsules=np.c_[ends, np.full(2, half_mm)][None])
