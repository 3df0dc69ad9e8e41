"""Where to look for hands that are not being followed yet."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import cv2
import numpy as np

from handwire.estimators.joints.crops import Crop, angle_of
from handwire.estimators.motion import Motion
from handwire_kernels.arrays import I32

DETECTOR_AREA = 200**2  # pixels
QUICK_AREA = 124**2  # in video, unless the hands are small
CLEAR_HAND = 17  # pixels, at which the detector rarely misses a hand
# A hand of 30 pixels is found once the detector sees the frame at about this scale.
FINE_SCALE = 0.55
MAX_TILES_ACROSS = 4
TILE_OVERLAP = 1.15
CROP_OVER_ARM_WIDTH = 3.8

Window = tuple[int, int, int, int]  # left, top, right, bottom


@dataclass(frozen=True)
class Proposal:
    """A hand that a mask shows, with whatever it shows of the arm."""

    centre: tuple[float, float]  # source pixels, on the hand itself
    contours: list[I32]

    @property
    def crop(self) -> Crop:
        """A rough crop, which points away from the arm."""
        outline = max(self.contours, key=lambda each: cv2.pointPolygonTest(each, self.centre, True))
        middle, sides, _ = cv2.minAreaRect(outline)
        width = cv2.contourArea(outline) / max(*sides, 1)
        # The mask of a hand with no arm gives no direction, and a wearer's hands point up.
        direction = np.subtract(self.centre, middle) - (0, 0.3 * width)
        return Crop(*self.centre, max(CROP_OVER_ARM_WIDTH * width, 1), angle_of(direction))


def are_small(hand_pixels: float, width: int, height: int) -> bool:
    """Tell whether a quick search of the whole frame could miss hands of this size."""
    return hand_pixels * math.sqrt(QUICK_AREA / (width * height)) < CLEAR_HAND


def around_motion(motion: Motion, width: int, height: int) -> tuple[Window, float]:
    """Return a window that holds all the motion, and its share of the frame.

    It is the whole frame or the largest square, since each other size would have to be compiled.
    """
    side = min(width, height)
    across, down = (motion.right - motion.left) * width, (motion.bottom - motion.top) * height
    if (across if width > height else down) > side:
        return (0, 0, width, height), 1.0
    left = min(max(round(motion.left * width + (across - side) / 2), 0), width - side)
    top = min(max(round(motion.top * height + (down - side) / 2), 0), height - side)
    return (left, top, left + side, top + side), side**2 / (width * height)


def is_stirred(window: Window, motion: Motion, width: int, height: int) -> bool:
    """Tell whether any of the motion lies in the window."""
    left, top, right, bottom = window
    is_level = top < motion.bottom * height and motion.top * height < bottom
    return is_level and left < motion.right * width and motion.left * width < right


@lru_cache(4)
def search_levels(width: int, height: int) -> list[list[Window]]:
    """Return the whole frame, and then ever finer sets of tiles, in which small hands show."""
    levels = [[(0, 0, width, height)]]
    across, scale = 1, math.sqrt(DETECTOR_AREA / (width * height))
    while scale * across < FINE_SCALE and across < MAX_TILES_ACROSS:
        across *= 2
        wide, high = (math.ceil(side * TILE_OVERLAP / across) for side in (width, height))
        lefts = np.linspace(0, width - wide, across, dtype=int).tolist()
        tops = np.linspace(0, height - high, across, dtype=int).tolist()
        levels.append([(x, y, x + wide, y + high) for y, x in product(tops, lefts)])
    return levels
