"""What leaves the pipeline."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import cv2
import numpy as np

from handwire_kernels.arrays import F64, I32, U8

Side = Literal["left", "right"]
SIDES: tuple[Side, Side] = ("left", "right")
MASK_VALUES: dict[Side, int] = {"left": 1, "right": 2}
OUTLINE_TOLERANCE = 1 / 400  # of the frame's width


@dataclass(frozen=True)
class Palm:
    position: F64  # metres
    direction: F64  # unit, from the wrist towards the knuckles
    normal: F64  # unit, out of the palm


@dataclass
class Hand:
    side: Side  # the person's own
    confidence: float  # 0..1
    centre: tuple[float, float]  # source pixels, on the hand itself
    angle: float  # radians, 0..pi anticlockwise from the bottom edge
    contours: list[I32]  # (n, 2) source pixels, around its pieces and their holes
    id: int = 0
    velocity: tuple[float, float] = (0.0, 0.0)  # of the centre, pixels a second
    # From depth:
    joints: F64 | None = None  # (joints, 3) metres
    joint_velocities: F64 | None = None  # metres a second
    error: float | None = None  # the expected mean joint error, metres
    palm: Palm | None = None
    pinch: float | None = None  # 0..1
    grab: float | None = None  # 0..1

    @property
    def box(self) -> list[int]:
        """x, y, width and height of the mask."""
        return list(cv2.boundingRect(np.concatenate(self.contours)))

    def with_side(self, side: Side) -> "Hand":
        fields: dict[str, Any] = {**vars(self), "side": side}
        return Hand(**fields)  # `dataclasses.replace` is far slower


@dataclass(frozen=True)
class Sighting:
    """A hand in one frame, before tracking settles its side."""

    place: tuple[float, float]  # the middle of all that was seen, which is steadier than its centre
    leftness: float  # log odds
    as_side: Callable[[Side], Hand]

    @property
    def likely_side(self) -> Side:
        return "left" if self.leftness > 0 else "right"


@dataclass(frozen=True)
class Result:
    frame: int
    time: float
    size: tuple[int, int]  # width, height
    hands: list[Hand]  # left before right
    joint_names: tuple[str, ...] = ()

    @cached_property
    def mask(self) -> U8:
        """(height, width): 0 background, 1 left, 2 right."""
        mask = np.zeros(self.size[::-1], np.uint8)
        for hand in self.hands:
            cv2.fillPoly(mask, hand.contours, (MASK_VALUES[hand.side],))
        return mask

    def to_dict(self) -> dict[str, Any]:
        """The body of a `hands` message, and a line of `process`."""
        body = {
            "frame": self.frame,
            "time": self.time,
            "width": self.size[0],
            "height": self.size[1],
            "hands": [self._describe(hand) for hand in self.hands],
        }
        return body | {"joint_names": list(self.joint_names)} if self.joint_names else body

    def _describe(self, hand: Hand) -> dict[str, Any]:
        largest = max(hand.contours, key=cv2.contourArea)
        outline = cv2.approxPolyDP(largest, OUTLINE_TOLERANCE * self.size[0], closed=True)
        body: dict[str, Any] = {
            "id": hand.id,
            "side": hand.side,
            "confidence": round(hand.confidence, 3),
            "box": hand.box,
            "centre": [round(value, 1) for value in hand.centre],
            "velocity": [round(value, 1) for value in hand.velocity],
            "angle": round(hand.angle, 3),
            "outline": outline.reshape(-1, 2).tolist(),
        }
        for key in ("joints", "joint_velocities"):
            if (array := getattr(hand, key)) is not None:
                body[key] = array.round(5).tolist()
        for key in ("error", "pinch", "grab"):
            if (number := getattr(hand, key)) is not None:
                body[key] = round(float(number), 5)
        if hand.palm:
            body["palm"] = {key: value.round(5).tolist() for key, value in vars(hand.palm).items()}
        return body
