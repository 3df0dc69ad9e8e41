"""handwire's hands as MediaPipe's landmarks."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from handwire.estimators.anatomy import BONES
from handwire.frame import Frame
from handwire.result import Result
from handwire.support.choices import MAX_HANDS
from handwire.tracker import Tracker
from handwire_kernels.arrays import U8

KNUCKLES = [5, 9, 13, 17]  # world landmarks have their origin among them
_NAMES = [
    "WRIST",
    *(f"THUMB_{joint}" for joint in ("CMC", "MCP", "IP", "TIP")),
    *(
        f"{finger}_{joint}"
        for finger in ("INDEX_FINGER", "MIDDLE_FINGER", "RING_FINGER", "PINKY")
        for joint in ("MCP", "PIP", "DIP", "TIP")
    ),
]
HandLandmark = IntEnum("HandLandmark", _NAMES, start=0)  # type: ignore[misc]
HAND_CONNECTIONS = frozenset((min(ends), max(ends)) for ends in BONES)


@dataclass(slots=True)
class Landmark:
    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    visibility: float = 0.0
    presence: float = 0.0

    def HasField(self, name: str) -> bool:
        """As in MediaPipe, a hand's landmarks have only their coordinates."""
        return name in ("x", "y", "z")


@dataclass
class LandmarkList:
    landmark: list[Landmark] = field(default_factory=list)


class FoundHand(NamedTuple):
    normalised: list[Landmark]
    world: list[Landmark]
    is_right: bool  # the person's own, if the picture is not mirrored
    score: float


class HandFinder:
    """Reports every hand, and only those with joints, as MediaPipe does."""

    def __init__(self, max_hands: int, min_confidence: float, **options: Any) -> None:
        options |= {"max_hands": min(max_hands, MAX_HANDS), "min_confidence": min_confidence}
        self._tracker = Tracker(view="facing", estimate="joints", **options)

    def find(self, rgb: U8, time_s: float | None) -> list[FoundHand]:
        """Return the hands in the next picture of a video or, with no time, in a still."""
        if np.shape(rgb)[2:] != (3,):
            raise ValueError(f"an RGB image has three channels, not the shape {np.shape(rgb)}")
        frame = Frame.from_rgb(rgb, time_s=time_s or 0, still=time_s is None)
        return _converted(self._tracker.process(frame))

    def reset(self) -> None:
        self._tracker.reset()

    def close(self) -> None:
        self._tracker.close()


def _converted(result: Result) -> list[FoundHand]:
    found = []
    for hand in sorted(result.hands, key=lambda each: each.id):
        assert hand.joints is not None and hand.keypoints is not None and result.intrinsics
        depths = hand.joints[:, 2]
        # z is the depth behind the wrist, on about the scale of x.
        behind = (depths / depths[0] - 1) * result.intrinsics[0] / result.size[0]
        places = ((hand.keypoints + 0.5) / result.size).tolist()
        normalised = [Landmark(x, y, z) for (x, y), z in zip(places, behind.tolist(), strict=True)]
        world = [
            Landmark(*at) for at in (hand.joints - hand.joints[KNUCKLES].mean(axis=0)).tolist()
        ]
        score = max(hand.confidence, 0.5)  # MediaPipe's is for the likelier of two sides
        found.append(FoundHand(normalised, world, hand.side == "right", score))
    return found
