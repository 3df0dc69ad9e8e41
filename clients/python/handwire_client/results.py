"""A `hands` message as a typed object. `docs/protocol.md` gives each field's meaning."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from handwire_client.events import Event
from handwire_client.hand import Hand

OPTIONAL_KEYS = (
    "intrinsics",
    "intrinsics_assumed",
    "view",
    "file",
    "clock",
    "start_time",
    "camera_to_world",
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
    intrinsics: list[float] | None = None  # fx, fy, cx, cy, which place the joints
    intrinsics_assumed: bool = False
    view: str | None = None  # for colour: "worn" or "facing"
    file: str | None = None
    clock: str | None = None  # that `time` is on
    start_time: float | None = None
    camera_to_world: list[list[float]] | None = None
    events: Sequence[Event] = ()  # all since the last result that this client gave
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
        facts = {key: body[key] for key in OPTIONAL_KEYS if key in body}
        return cls(body["stream"], body["frame"], body["time"], *size, hands, names, **facts)

    @property
    def left(self) -> Hand | None:
        return next((hand for hand in self.hands if hand.side == "left"), None)

    @property
    def right(self) -> Hand | None:
        return next((hand for hand in self.hands if hand.side == "right"), None)
