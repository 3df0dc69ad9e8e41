"""A `hands` message as typed objects. `docs/protocol.md` gives each field's meaning."""

from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float64]


@dataclass(slots=True)
class Palm:
    position: Floats
    direction: Floats
    normal: Floats


@dataclass(slots=True)
class Hand:
    id: int
    side: Literal["left", "right"]
    confidence: float
    box: tuple[int, int, int, int]
    centre: tuple[float, float]
    velocity: tuple[float, float]
    angle: float
    outline: NDArray[np.int32]  # (points, 2)
    # From depth:
    joints: Floats | None  # (joints, 3) metres
    joint_velocities: Floats | None
    error: float | None
    palm: Palm | None
    pinch: float | None
    grab: float | None

    @classmethod
    def from_body(cls, body: dict[str, Any]) -> Self:
        joints, speeds, palm = body.get("joints"), body.get("joint_velocities"), body.get("palm")
        return cls(
            body["id"],
            body["side"],
            body["confidence"],
            tuple(body["box"]),
            tuple(body["centre"]),
            tuple(body["velocity"]),
            body["angle"],
            _rows(body["outline"], np.int32, 2),
            _rows(joints, np.float64, 3) if joints else None,
            _rows(speeds, np.float64, 3) if speeds else None,
            body.get("error"),
            Palm(*(np.array(palm[key]) for key in Palm.__match_args__)) if palm else None,
            body.get("pinch"),
            body.get("grab"),
        )


@dataclass(slots=True)
class Result:
    stream: str
    frame: int
    time: float
    width: int
    height: int
    hands: list[Hand]
    joint_names: list[str]
    endpoint: str = ""  # of the service that sent it
    missed: int = 0  # frames of this stream since the last result that this client gave
    restarted: bool = False  # ids and frame numbers have begun again
    mask: NDArray[np.uint8] | None = None  # (height, width): 0 background, 1 left, 2 right
    color: NDArray[np.uint8] | None = None  # (height, width, 3) BGR
    depth_mm: NDArray[np.uint16] | None = None

    @classmethod
    def from_body(cls, body: dict[str, Any]) -> Self:
        hands = list(map(Hand.from_body, body["hands"]))
        size = body["width"], body["height"]
        names = body.get("joint_names", [])
        return cls(body["stream"], body["frame"], body["time"], *size, hands, names)

    @property
    def left(self) -> Hand | None:
        return next((hand for hand in self.hands if hand.side == "left"), None)

    @property
    def right(self) -> Hand | None:
        return next((hand for hand in self.hands if hand.side == "right"), None)


def _rows(rows: list[list[Any]], dtype: DTypeLike, width: int) -> NDArray[Any]:
    """Twice as fast as `np.array` on nested lists."""
    return np.fromiter(chain.from_iterable(rows), dtype, width * len(rows)).reshape(-1, width)
