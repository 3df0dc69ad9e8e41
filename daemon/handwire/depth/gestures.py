"""The palm, pinch and grab of a skeleton."""

import math

import numpy as np

from handwire.depth.skeleton import DIGITS
from handwire.result import Hand, Palm
from handwire_kernels.arrays import F64
from handwire_kernels.jit import jit

NEEDED = (
    "wrist",
    "thumb_tip",
    *(f"{finger}_{part}" for finger in DIGITS[1:] for part in ("mcp", "dip", "tip")),
)
PINCHED, UNPINCHED = 0.3, 0.95  # from thumb tip to index tip, in lengths of the palm
UNGRABBED_DEG, GRABBED_DEG = 25, 150  # from the palm's direction to the fingertips'


def describe(hand: Hand, joint_names: tuple[str, ...]) -> None:
    """Fill in the hand's gestures, if its skeleton has the joints for them."""
    if hand.joints is not None and set(NEEDED).issubset(joint_names):
        joints = hand.joints[[joint_names.index(name) for name in NEEDED]]
        position, direction, normal, hand.pinch, hand.grab = _measure(joints)
        hand.palm = Palm(position, direction, normal if hand.side == "right" else -normal)


@jit
def _measure(joints: F64) -> tuple[F64, F64, F64, float, float]:
    wrist, thumb_tip, knuckles, tips = joints[0], joints[1], joints[2::3], joints[4::3]
    reach = (knuckles[1] + knuckles[2]) / 2 - wrist
    direction = reach / _length(reach)
    normal = np.cross(knuckles[0] - knuckles[3], direction)
    gap = _length(thumb_tip - tips[0]) / _length(reach)
    curl_deg = 0.0
    for last_bone in tips - joints[3::3]:
        cosine = (last_bone * direction).sum() / _length(last_bone)
        curl_deg += math.degrees(math.acos(min(max(cosine, -1), 1))) / len(tips)
    pinch = min(max((UNPINCHED - gap) / (UNPINCHED - PINCHED), 0.0), 1.0)
    grab = min(max((curl_deg - UNGRABBED_DEG) / (GRABBED_DEG - UNGRABBED_DEG), 0.0), 1.0)
    return wrist + 0.55 * reach, direction, normal / _length(normal), pinch, grab


@jit
def _length(vector: F64) -> float:
    return math.sqrt(vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2 + 1e-18)
