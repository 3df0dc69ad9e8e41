"""Holds a hand's pose while the depth image around it stays the same.

An unclear finger has several answers that fit, and sensor noise alone makes the networks hop
between them. No filter of the answers can tell that from a quick movement, but the image can.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from handwire.estimators.base import Detection
from handwire_kernels.arrays import U16, Array

CELLS = 32  # across the hand's window
MARGIN = 0.15  # of the hand's extent
CHANGE_MM = 9
BEYOND_MM = 30  # behind the farthest joint, all is background
MAX_CHANGED = 0.02  # of the cells that show the hand
SURE = 0.7


class Held(NamedTuple):
    found: Detection
    window: tuple[slice, slice]
    far_mm: int
    cells: Array


def held_still(found: Sequence[Detection], depth_mm: U16, earlier: Sequence[Held]) -> list[Held]:
    """Return an entry for each hand: the earlier one if its surroundings have not changed."""
    unchanged = [each for each in earlier if _is_unchanged(each, depth_mm)]
    hands = []
    for hand in found:
        same = next((each for each in unchanged if _is_within(hand, each)), None)
        unchanged = [each for each in unchanged if each is not same]
        hands.append(same or _hold(hand, depth_mm))
    # A sure hand that noise hid is still there. A doubtful one was likely clutter all along.
    return hands + [each for each in unchanged if _confidence(each.found) > SURE]


def _confidence(found: Detection) -> float:
    return max(pose.confidence for pose in found.poses.values())


def _hold(found: Detection, depth_mm: U16) -> Held:
    pose = found.poses["left" if found.leftness > 0 else "right"]
    x, y, width, height = cv2.boundingRect(np.clip(pose.keypoints, -9999, 9999).astype(np.int32))
    margin = math.ceil(MARGIN * max(width, height))
    rows = slice(max(y - margin, 0), max(y + height + margin, 1))
    columns = slice(max(x - margin, 0), max(x + width + margin, 1))
    far_mm = min(round(1000 * pose.joints[:, 2].max()) + BEYOND_MM, 65535)
    return Held(found, (rows, columns), far_mm, _cells(depth_mm[rows, columns], far_mm))


def _cells(window: U16, far_mm: int) -> Array:
    if not window.size:
        return np.zeros((CELLS, CELLS), np.uint16)
    cells = cv2.resize(window, (CELLS, CELLS), interpolation=cv2.INTER_NEAREST)
    # A hole wraps round to the far end. The median removes the flicker of edges.
    return np.asarray(cv2.medianBlur(np.minimum(cells - np.uint16(1), far_mm), 3))


def _is_unchanged(held: Held, depth_mm: U16) -> bool:
    change = cv2.absdiff(_cells(depth_mm[held.window], held.far_mm), held.cells)
    shown = np.count_nonzero((held.cells > 0) & (held.cells < held.far_mm))
    return bool(np.count_nonzero(change > CHANGE_MM) < MAX_CHANGED * shown)


def _is_within(found: Detection, held: Held) -> bool:
    (rows, columns), (x, y) = held.window, found.place
    return bool(rows.start <= y < rows.stop and columns.start <= x < columns.stop)
