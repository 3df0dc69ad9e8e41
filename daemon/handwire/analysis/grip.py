"""The palm, pinch and grab of a skeleton."""

import math
from functools import cache
from typing import Any

import numpy as np

from handwire.estimators.anatomy import DIGITS
from handwire.result import Palm, Side
from handwire.tracking.palm import measure_palm
from handwire_kernels.arrays import F64, I64

NEEDED = (
    "wrist",
    "thumb_tip",
    *(f"{finger}_{part}" for finger in DIGITS[1:] for part in ("mcp", "dip", "tip")),
)
PINCHED, UNPINCHED = 0.3, 0.95  # from thumb tip to index tip, in lengths of the palm
UNGRABBED_DEG, GRABBED_DEG = 25, 150  # from the palm's direction to the fingertips'


def grip(joints: F64, joint_names: tuple[str, ...], side: Side) -> dict[str, Any]:
    """Return a hand's `palm`, `pinch` and `grab`, or nothing if it lacks the joints for them."""
    if (rows := _rows_of(joint_names)) is None:
        return {}
    sign = 1.0 if side == "right" else -1.0
    palm, gap, curl = measure_palm(np.ascontiguousarray(joints), rows, sign)
    curl_deg = math.degrees(curl)
    return {
        "palm": Palm(palm[0], palm[1], palm[2]),
        "pinch": min(max((UNPINCHED - gap) / (UNPINCHED - PINCHED), 0.0), 1.0),
        "grab": min(max((curl_deg - UNGRABBED_DEG) / (GRABBED_DEG - UNGRABBED_DEG), 0.0), 1.0),
    }


@cache
def _rows_of(joint_names: tuple[str, ...]) -> I64 | None:
    """Return the rows of the NEEDED joints, if all are there."""
    if not set(NEEDED) <= set(joint_names):
        return None
    return np.array([joint_names.index(name) for name in NEEDED])
