"""Tells where an empty view has changed, since a new hand can be nowhere else."""

from collections import deque
from typing import NamedTuple

import cv2

from handwire_kernels.arrays import U8, Array

CELLS = (80, 45)  # a hand of 30 pixels fills one of these at 720p
MEMORY = 12  # frames: the slowest kind of search comes round in this many
# A hand may have been missed and then kept still, so now and then everything counts as changed.
RECHECK_EVERY = 7 * MEMORY
MIN_CHANGE, CHANGE_SHARE = 5, 0.12  # in levels, and of the picture's mean level


class Motion(NamedTuple):
    """A box round all that has changed, in shares of the frame's sides."""

    left: float = 0.0
    top: float = 0.0
    right: float = 1.0
    bottom: float = 1.0

    @property
    def is_empty(self) -> bool:
        return self.right == self.left

    @property
    def reaches_edge(self) -> bool:
        return not self.is_empty and (0 in (self.left, self.top) or 1 in (self.right, self.bottom))


EVERYWHERE = Motion()


class MotionWatch:
    def __init__(self) -> None:
        self._earlier: deque[Array] = deque(maxlen=MEMORY + 1)

    def changed(self, bgr: U8, empty_frames: int) -> Motion:
        """Call it for every frame, with the number of frames in a row that had no hand."""
        if not empty_frames:
            self._earlier.clear()
            return EVERYWHERE
        # Two steps average 16 pixels a cell, which is enough to quieten a sensor's noise.
        cells = cv2.resize(cv2.resize(bgr, (2 * CELLS[0], 2 * CELLS[1])), CELLS)
        self._earlier.append(cells)
        if len(self._earlier) <= MEMORY or empty_frames % RECHECK_EVERY < MEMORY:
            return EVERYWHERE
        least = max(MIN_CHANGE, CHANGE_SHARE * sum(cv2.mean(cells)) / 3)
        is_same = cv2.inRange(cv2.absdiff(cells, self._earlier[0]), (0, 0, 0), (least,) * 3)
        x, y, width, height = cv2.boundingRect(cv2.bitwise_not(is_same))
        return Motion(x / CELLS[0], y / CELLS[1], (x + width) / CELLS[0], (y + height) / CELLS[1])
