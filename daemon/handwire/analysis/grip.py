"""The palm, pinch and grab of a skeleton."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from handwire.estimators.anatomy import DIGITS
from handwire.result import Palm, Side
from handwire_kernels.arrays import F64

NEEDED = (
    "wrist",
    "thumb_tip",
    *(f"{finger}_{part}" for finger in DIGITS[1:] for part in ("mcp", "dip", "tip")),
)
PINCHED, UNPINCHED = 0.3, 0.95  # from thumb tip to index tip, in lengths of the palm
UNGRABBED_DEG, GRABBED_DEG = 25, 150  # from the palm's direction to the fingertips'
TINY = 1e-9  # metres: it keeps every length above zero

Vector = Sequence[float]  # plain floats, as NumPy is slow on three at a time


def grip(joints: F64, joint_names: tuple[str, ...], side: Side) -> dict[str, Any]:
    """Return a hand's `palm`, `pinch` and `grab`, or nothing if it lacks the joints for them."""
    if not (rows := _rows_of(joint_names)):
        return {}
    points = joints.tolist()
    wrist, thumb_tip, *fingers = (points[row] for row in rows)
    knuckles, dips, tips = fingers[0::3], fingers[1::3], fingers[2::3]
    length_axis = [(a + b) / 2 - c for a, b, c in zip(knuckles[1], knuckles[2], wrist, strict=True)]
    x, y, z = direction = _unit(length_axis)
    a, b, c = (
        _towards(knuckles[3], knuckles[0])
        if side == "right"
        else _towards(knuckles[0], knuckles[3])
    )
    normal = _unit((b * z - c * y, c * x - a * z, a * y - b * x))
    position = [start + 0.55 * along for start, along in zip(wrist, length_axis, strict=True)]

    gap = math.dist(thumb_tip, tips[0]) / math.hypot(*length_axis, TINY)
    curl_deg = 0.0
    for a, b, c in map(_towards, dips, tips):
        curl_deg += math.degrees(math.acos(min(max(a * x + b * y + c * z, -1), 1))) / len(tips)
    return {
        "palm": Palm(*np.array([position, direction, normal])),
        "pinch": min(max((UNPINCHED - gap) / (UNPINCHED - PINCHED), 0.0), 1.0),
        "grab": min(max((curl_deg - UNGRABBED_DEG) / (GRABBED_DEG - UNGRABBED_DEG), 0.0), 1.0),
    }


@cache
def _rows_of(joint_names: tuple[str, ...]) -> list[int]:
    """Return the rows of the NEEDED joints, or none unless all are there."""
    return [joint_names.index(name) for name in NEEDED] if set(NEEDED) <= set(joint_names) else []


def _unit(vector: Vector) -> Vector:
    x, y, z = vector
    length = math.hypot(x, y, z, TINY)
    return x / length, y / length, z / length


def _towards(start: Vector, end: Vector) -> Vector:
    return _unit((end[0] - start[0], end[1] - start[1], end[2] - start[2]))
