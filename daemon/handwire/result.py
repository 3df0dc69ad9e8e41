"""What leaves the pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, Self

import cv2
import numpy as np

from handwire_client import hand as client
from handwire_client.events import Event
from handwire_client.hand import Palm as Palm
from handwire_client.hand import Side as Side
from handwire_kernels.arrays import I32, U8

SIDES: tuple[Side, Side] = ("left", "right")
MASK_VALUES: dict[Side, int] = {"left": 1, "right": 2}


@dataclass(slots=True, kw_only=True)
class Hand(client.Hand):
    """The fields of a message's hand, and the exact borders that `outline` simplifies."""

    contours: list[I32]  # (n, 2) source pixels, around its pieces and their holes


@dataclass(frozen=True)
class Result:
    frame: int
    time: float
    size: tuple[int, int]  # width, height
    hands: list[Hand]  # left before right
    joint_names: tuple[str, ...] = ()
    bones: Sequence[Sequence[int]] = ()  # pairs of joints to draw lines between
    file: str | None = None  # the image that the frame was read from
    intrinsics: tuple[float, ...] | None = None  # fx, fy, cx, cy, which place the joints
    intrinsics_assumed: bool = False
    view: str | None = None  # for colour: "worn" or "facing"
    events: Sequence[Event] = ()
    clock: str | None = None  # that `time` is on
    start_time: float | None = None  # the Unix time at which a file's clock reads 0
    camera_to_world: list[list[float]] | None = None

    @property
    def mask_values(self) -> list[int]:
        """Each hand's value in `mask`: 1, 3, 5... for left hands, and 2, 4, 6... for right ones."""
        values = {side: count(first, 2) for side, first in MASK_VALUES.items()}
        return [next(values[hand.side]) for hand in self.hands]

    @cached_property
    def mask(self) -> U8:
        """(height, width): 0 for the background, or else a hand's entry in `mask_values`."""
        mask = np.zeros(self.size[::-1], np.uint8)
        for hand, value in zip(self.hands, self.mask_values, strict=True):
            cv2.fillPoly(mask, hand.contours, (value,))
        return mask

    def to_dict(self) -> dict[str, Any]:
        """Return the body of a `hands` message. Events go in a message of their own."""
        body = {
            "frame": self.frame,
            "time": self.time,
            "width": self.size[0],
            "height": self.size[1],
            "hands": [hand.to_body() for hand in self.hands],
        }
        optional = {
            "joint_names": list(self.joint_names),
            "file": self.file,
            "view": self.view,
            "clock": self.clock,
            "start_time": self.start_time,
            "camera_to_world": self.camera_to_world,
        }
        if self.intrinsics and self.joint_names:
            body |= {
                "intrinsics": list(self.intrinsics),
                "intrinsics_assumed": self.intrinsics_assumed,
            }
        return body | {key: value for key, value in optional.items() if value}

    @classmethod
    def from_dict(cls, body: dict[str, Any], contours: Sequence[Any] | None = None) -> Self:
        """Undo `to_dict`. Without each hand's `contours`, its outline stands in for them."""
        contours = contours or [[hand["outline"]] for hand in body["hands"]]
        hands = [
            Hand.from_body(hand, contours=[np.array(each, np.int32) for each in borders])
            for hand, borders in zip(body["hands"], contours, strict=True)
        ]
        size, names = (body["width"], body["height"]), tuple(body.get("joint_names", ()))
        facts = {
            key: body[key]
            for key in (
                "file",
                "view",
                "intrinsics_assumed",
                "clock",
                "start_time",
                "camera_to_world",
            )
            if key in body
        }
        events = list(map(Event.from_body, body.get("events", ())))
        camera = tuple(body.get("intrinsics", ())) or None
        return cls(
            body["frame"],
            body["time"],
            size,
            hands,
            names,
            intrinsics=camera,
            events=events,
            **facts,
        )
