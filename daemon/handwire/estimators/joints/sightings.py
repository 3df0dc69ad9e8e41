"""The hands found so far in one frame, and whether another sighting is one of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from handwire.estimators.joints.crops import Crop, crop_around, extent, misfit, separation
from handwire.estimators.joints.flow import Anchor
from handwire.estimators.joints.landmarks import Landmarks
from handwire.estimators.joints.search import Proposal
from handwire.frame import Intrinsics
from handwire_kernels.arrays import F64, U8

SURE_SIDE = 1.0  # log odds
APART, APART_IF_PAIR, APART_IF_SMALL = 0.38, 0.2, 0.55  # the least `separation` of two hands
SIMILAR_SIZE = 1.7  # the largest ratio between two sightings of one person's hands
NEARBY, TOUCHING = 3.0, 0.6  # crop sizes
PARTNER_CREDIT = 2.0  # log odds
SAME_PLACE = 0.2  # as a `misfit`
CLEARER = 1.0  # log odds by which doubt must fall before a rejected place is tried again


@dataclass(frozen=True)
class JointHand:
    keypoints: F64  # (21, 2) source pixels, in MediaPipe's order
    joints: F64  # (21, 3) metres in camera space
    odds: float  # log odds that it is a hand
    leftness: float  # log odds of the person's own left, if the picture is not mirrored
    follows: int | None  # its place among the last frame's hands, or None if it is new
    next_crop: Crop  # where to look for it in the next frame
    failed_checks: int = 0  # in a row
    credit: float = 0.0  # log odds that it has earned by being plain to see lately
    anchor: Anchor | None = None

    @property
    def confidence(self) -> float:
        return (1 + math.tanh(self.odds / 2)) / 2


class Rejection(NamedTuple):
    """A crop that was tried, and plainly held no new hand."""

    crop: Crop
    doubt: float  # log odds against it, before it was read
    frame: int


@dataclass(frozen=True)
class Sightings:
    """A frame, and the hands found in it so far."""

    bgr: U8
    intrinsics: Intrinsics
    proposals: Sequence[Proposal]
    max_hands: int
    is_still: bool
    index: int  # since the first estimate of the run
    hands: list[JointHand] = field(default_factory=list)
    lost: list[JointHand] = field(default_factory=list)  # lately
    rejected: list[Rejection] = field(default_factory=list)  # lately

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
            is_pair = _are_opposite(seen, hand)
            is_small = size < 0.6 * their_size
            limit = APART_IF_SMALL if is_small else APART_IF_PAIR if is_pair else APART
            if separation(seen.points, hand.keypoints) < limit:
                return True
        return False

    def credit_for(self, seen: Landmarks) -> float:
        """Return the log odds for a hand that may be a lost one, or the other of a pair."""
        credits = [hand.credit for hand in self.lost if _are_akin(seen, hand)]
        credits += [
            min(hand.credit, PARTNER_CREDIT)
            for hand in self.hands
            # Where masks work, they would show the other hand.
            if not self.proposals and _are_opposite(seen, hand) and _are_akin(seen, hand)
        ]
        return max(credits, default=0.0)

    def hider(self, lost: JointHand) -> JointHand | None:
        """Return the hand that a lost one may have gone behind. That one was there before."""
        was = lost.next_crop
        for hand in self.hands:
            is_close = (
                math.hypot(was.x - hand.next_crop.x, was.y - hand.next_crop.y) < TOUCHING * was.size
            )
            if is_close and hand.follows is not None:
                return hand
        return None

    def was_rejected(self, crop: Crop, doubt: float) -> bool:
        return any(
            doubt > each.doubt - CLEARER and misfit(crop, each.crop) < SAME_PLACE
            for each in self.rejected
        )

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


def _are_opposite(seen: Landmarks, hand: JointHand) -> bool:
    return seen.leftness * hand.leftness < -(SURE_SIDE**2)


def _are_akin(seen: Landmarks, hand: JointHand) -> bool:
    """Tell whether two sightings are near each other and of a similar size."""
    ours, theirs = crop_around(seen.points), hand.next_crop
    is_near = math.hypot(ours.x - theirs.x, ours.y - theirs.y) < NEARBY * theirs.size
    return is_near and 1 / SIMILAR_SIZE < ours.size / theirs.size < SIMILAR_SIZE


def _is_central(point: tuple[float, float], crop: Crop) -> bool:
    return math.dist(point, (crop.x, crop.y)) < 0.22 * crop.size
