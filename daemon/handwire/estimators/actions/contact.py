"""Judges from the picture around a hand's fingertips whether it touches an object."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from handwire.estimators.base import Detection, Point
from handwire.estimators.joints.crops import Crop, crop_around
from handwire.estimators.joints.search import Proposal
from handwire_kernels.arrays import F64, U8
from handwire_kernels.backend import NetworkKernel
from handwire_kernels.crop_layout import BLACK_BORDER

PIXELS = 96
# Their mean is where a hand holds things. The thumb and the index finger count twice.
GRIP_JOINTS = [4, 4, 8, 8, 12, 16, 6, 10]
# Of the landmark network's crop. A wider view teaches the network the room in place of the grip.
ZOOM = 0.66
LOOK_EVERY_S = 0.26
MEMORY_S = 0.25  # the time constant with which earlier looks fade
SAME_HAND = 0.08  # of the frame's width, from one frame to the next


class Look(NamedTuple):
    """What is known of one hand's contact."""

    centre: Point
    odds: float  # log odds
    time_s: float  # when the network last ran
    was_mirrored: bool = False

    @property
    def probability(self) -> float:
        return (1 + math.tanh(self.odds / 2)) / 2


def grip_crop(keypoints: F64) -> Crop:
    """Return the crop that the network reads: upright, and centred on the fingertips."""
    whole = crop_around(keypoints)
    x, y = keypoints[GRIP_JOINTS].mean(axis=0).tolist()
    return Crop(x, y, ZOOM * whole.size, whole.angle)


def look_at(
    network: NetworkKernel,
    bgr: U8,
    time_s: float,
    hands: Sequence[Detection],
    earlier: Sequence[Look],
) -> list[Look]:
    """Return a look for each hand. The network runs on new hands and on those that are due."""
    looks: list[Look] = []
    unclaimed, reach = list(earlier), SAME_HAND * bgr.shape[1]
    for hand in hands:
        centre = hand.best_part("left").centre
        last = min(unclaimed, key=lambda each: math.dist(each.centre, centre), default=None)
        if last is None or math.dist(last.centre, centre) > reach:
            last = Look(centre, 0.0, -math.inf)
        else:
            unclaimed.remove(last)
        age_s = time_s - last.time_s
        # Hands take turns, so that no frame is much slower than the rest.
        is_taken = any(look.time_s == time_s for look in looks)
        if age_s < LOOK_EVERY_S * (1.5 if is_taken else 1):
            looks.append(last._replace(centre=centre))
            continue
        # A crop and its mirror image err differently. A new hand gets both; later they alternate.
        crop, ways = _crop_of(hand), [True, False] if math.isinf(age_s) else [not last.was_mirrored]
        warps = [replace(crop, mirrored=way).warp(PIXELS, BLACK_BORDER, True) for way in ways]
        odds = sum(answer.item() for [answer] in network.run_crops(bgr, warps)) / len(ways)
        odds += math.exp(-age_s / MEMORY_S) * (last.odds - odds)
        looks.append(Look(centre, odds, time_s, ways[-1]))
    return looks


def _crop_of(hand: Detection) -> Crop:
    if pose := hand.standard_pose():
        return grip_crop(pose.keypoints)
    assert hand.mask
    return Proposal(hand.mask.centre, hand.mask.contours).crop
