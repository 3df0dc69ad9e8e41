"""The hands found so far in one frame, and whether another sighting is one of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from handwire.estimators.joints.crops import Crop, crop_around, extent, separation
from handwire.estimators.joints.landmarks import Landmarks
from handwire.estimators.joints.search import Proposal
from handwire.frame import Intrinsics
from handwire_kernels.arrays import F64, U8

SURE_SIDE = 1.0  # log odds
APART, APART_IF_PAIR, APART_IF_SMALL = 0.38, 0.2, 0.55  # the least `separation` of two hands


@dataclass(frozen=True)
class JointHand:
    keypoints: F64  # (21, 2) source pixels, in MediaPipe's order
    joints: F64  # (21, 3) metres in camera space
    odds: float  # log odds that it is a hand
    leftness: float  # log odds of the person's own left, if the picture is not mirrored
    follows: int | None  # its place among the last frame's hands, or None if it is new
    next_crop: Crop  # where to look for it in the next frame
    failed_checks: int = 0  # in a row

    @property
    def confidence(self) -> float:
        return (1 + math.tanh(self.odds / 2)) / 2


@dataclass(frozen=True)
class Sightings:
    """A frame, and the hands found in it so far."""

    bgr: U8
    intrinsics: Intrinsics
    proposals: Sequence[Proposal]
    max_hands: int
    is_still: bool
    hands: list[JointHand]

    @property
    def size(self) -> tuple[int, int]:
        return self.bgr.shape[1], self.bgr.shape[0]

    @property
    def is_full(self) -> bool:
        return len(self.hands) >= self.max_hands

    def has(self, seen: Landmarks) -> bool:
        """Tell whether this is one of the hands already found, or a finger of one."""
        middle, size = seen.points[9, :2].tolist(), extent(seen.points)
        for hand in self.hands:
            their_size = extent(hand.keypoints)
            if math.dist(middle, hand.keypoints[9].tolist()) > size + their_size:
                continue
            # A left and a right hand can be pressed together; two of one side cannot.
            is_pair = seen.leftness * hand.leftness < -(SURE_SIDE**2)
            is_small = size < 0.6 * their_size
            limit = APART_IF_SMALL if is_small else APART_IF_PAIR if is_pair else APART
            if separation(seen.points, hand.keypoints) < limit:
                return True
        return False

    def is_proposed(self, crop: Crop) -> bool:
        """Tell whether a mask shows a hand in the middle of this crop."""
        return any(_is_central(each.centre, crop) for each in self.proposals)

    def covers(self, point: tuple[float, float]) -> bool:
        """Tell whether the point lies on one of the hands already found."""
        return any(_is_central(point, crop_around(hand.keypoints)) for hand in self.hands)

    def explains(self, crop: Crop) -> bool:
        """Tell whether the crop is centred on one of the hands already found."""
        known = (crop_around(hand.keypoints) for hand in self.hands)
        return any(math.hypot(crop.x - at.x, crop.y - at.y) < 0.09 * at.size for at in known)


def _is_central(point: tuple[float, float], crop: Crop) -> bool:
    return math.dist(point, (crop.x, crop.y)) < 0.22 * crop.size
