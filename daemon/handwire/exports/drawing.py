"""Draws depth images and results, for people to look at."""

from functools import cache

import cv2
import numpy as np

from handwire.frame import Frame
from handwire.result import Result
from handwire_kernels.arrays import U8, U16

# Okabe and Ito's sky blue and orange, which colour-blind people can tell apart.
SIDE_BGR = {"left": (233, 180, 86), "right": (0, 159, 230)}
WHITE = (255, 255, 255)
NEAREST_MM, FARTHEST_MM = 300, 6000


@cache
def _shade_of_depth() -> U8:
    nearness = np.log(FARTHEST_MM / np.clip(np.arange(1 << 16), NEAREST_MM, FARTHEST_MM))
    shades = 14 + 241 * (nearness / nearness.max()) ** 3
    shades[0] = 0
    return np.asarray(shades, np.uint8)


def shaded(depth_mm: U16) -> U8:
    """Return a grey image that is bright where near. Most shades go to arm's length."""
    return _shade_of_depth().take(depth_mm)


def picture_of(frame: Frame) -> U8:
    """Return the frame's colour, or else its shaded depth, as a new BGR image."""
    if frame.color is not None:
        return frame.color.copy()
    return np.asarray(cv2.cvtColor(shaded(frame.images["depth_mm"]), cv2.COLOR_GRAY2BGR), np.uint8)


def draw_result(picture: U8, result: Result) -> U8:
    """Draw masks, skeletons and labels on the picture itself, and return it."""
    scale = max(result.size[0] / 900, 0.35)
    for hand in result.hands:
        x, y, width, height = hand.box
        if (window := picture[y : y + height, x : x + width]).size:
            tinted = window.copy()
            cv2.fillPoly(tinted, hand.contours, SIDE_BGR[hand.side], offset=(-x, -y))
            window[:] = cv2.addWeighted(tinted, 0.5, window, 0.5, 0)
    for hand in result.hands:
        if hand.keypoints is not None:
            pixels = np.clip(hand.keypoints, -9999, 9999).round().astype(np.int32)
            bones = list(pixels[np.asarray(result.bones, int)])
            cv2.polylines(picture, bones, False, WHITE, round(scale + 0.5), cv2.LINE_AA)
        corner = (round(hand.centre[0] - 40 * scale), max(hand.box[1] - 6, round(24 * scale)))
        label = f"{hand.side} {hand.id}"
        cv2.putText(picture, label, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, WHITE)
    return picture
