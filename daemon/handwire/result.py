"""What leaves the pipeline."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import cv2
import numpy as np

from handwire_kernels.arrays import I32, U8

Side = Literal["left", "right"]
SIDES: tuple[Side, Side] = ("left", "right")
MASK_VALUES: dict[Side, int] = {"left": 1, "right": 2}
OUTLINE_TOLERANCE = 1 / 400  # of the frame's width


@dataclass
class Hand:
    side: Side  # the person's own
    confidence: float  # 0..1
    centre: tuple[float, float]  # source pixels, on the hand itself
    angle: float  # radians, 0..pi anticlockwise from the bottom edge
    contour: I32  # (n, 2) source pixels; filled, it is the hand's mask
    id: int = 0

    @property
    def box(self) -> list[int]:
        """x, y, width and height of the mask."""
        return list(cv2.boundingRect(self.contour))


@dataclass(frozen=True)
class Result:
    frame: int
    time: float
    size: tuple[int, int]  # width, height
    hands: list[Hand]

    @cached_property
    def mask(self) -> U8:
        """(height, width): 0 background, 1 left, 2 right."""
        mask = np.zeros(self.size[::-1], np.uint8)
        for hand in self.hands:
            cv2.fillPoly(mask, [hand.contour], (MASK_VALUES[hand.side],))
        return mask

    def to_dict(self) -> dict[str, Any]:
        """The body of a `hands` message, and a line of `process`."""
        return {
            "frame": self.frame,
            "time": self.time,
            "width": self.size[0],
            "height": self.size[1],
            "hands": [self._describe(hand) for hand in self.hands],
        }

    def _describe(self, hand: Hand) -> dict[str, Any]:
        outline = cv2.approxPolyDP(hand.contour, OUTLINE_TOLERANCE * self.size[0], closed=True)
        return {
            "id": hand.id,
            "side": hand.side,
            "confidence": round(hand.confidence, 3),
            "box": hand.box,
            "centre": [round(value, 1) for value in hand.centre],
            "angle": round(hand.angle, 3),
            "outline": outline.reshape(-1, 2).tolist(),
        }
