"""Reads hands with the landmark network and, between its turns in a video, with the follower.

The follower is a much smaller network. It errs more, but much alike from one frame to the next. So
its answers are corrected by how far they lay from the landmark network's, when that last ran.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from handwire.estimators.joints.crops import Crop, crop_around, misfit
from handwire.estimators.joints.landmarks import Landmarks, in_frame
from handwire.estimators.joints.model import FOLLOWER_PIXELS, JointModel
from handwire.estimators.joints.sightings import Anchor, Sightings
from handwire.support.choices import Quality
from handwire_kernels.arrays import F32
from handwire_kernels.backend import Backend, NetworkKernel

ANCHOR_FRAMES: dict[Quality, int] = {"fast": 6, "best": 2}  # from one turn to the next
# Mean distances between joints, in crop sizes.
MAX_GAP = 0.045  # from the follower's to the landmark network's
MAX_CHANGE = 0.03  # of the hand's pose, since the landmark network's turn
# Log odds of a hand.
MIN_PRESENCE = 1.5  # a doubtful hand gets the landmark network in every frame
MAX_PRESENCE_FALL = 2.0
HOPELESS = -2.0  # a second look is not worth its time
POOR_CROP = 0.2  # as a `misfit`. A crop that is this far off is read again

Answers = list[F32]  # a network's outputs for one crop


class Look(NamedTuple):
    seen: Landmarks
    crop: Crop  # in which it was seen
    fitting: Crop  # around what was seen
    anchor: Anchor | None


class HandReader:
    def __init__(self, model: JointModel, backend: Backend, quality: Quality) -> None:
        self._landmarks = backend.network(model.best if quality == "best" else model.fast)
        self._follower = model.follower and backend.network(model.follower)
        self._pixels, self._anchor_frames = model.crop_pixels, ANCHOR_FRAMES[quality]

    def read(self, frame: Sightings, *crops: Crop) -> list[Landmarks]:
        """Return what the landmark network sees in each crop."""
        return [seen for seen, _ in _run(self._landmarks, self._pixels, frame, crops)]

    def follow(
        self, frame: Sightings, crops: Sequence[Crop], anchors: Sequence[Anchor | None]
    ) -> list[Look]:
        """Return a look at each hand of the last frame, given where to look and its anchor."""
        ages = [frame.index - each.frame if each else self._anchor_frames for each in anchors]
        # Where the follower has proved a poor judge, it waits for the next turn.
        tried = [
            hand
            for hand, anchor in enumerate(anchors)
            if self._follower
            and (not anchor or anchor.is_sound or ages[hand] >= self._anchor_frames)
        ]
        crops, looks = list(crops), dict[int, Look]()
        glances = dict(zip(tried, self._glance(frame, [crops[i] for i in tried]), strict=True))
        for hand in tried:
            if (anchor := anchors[hand]) and anchor.is_sound:
                look = _corrected(frame, glances[hand], crops[hand], anchor)
                if misfit(look.crop, look.fitting) > POOR_CROP:
                    crops[hand] = look.fitting
                    [glances[hand]] = self._glance(frame, [look.fitting])
                    look = _corrected(frame, glances[hand], look.fitting, anchor)
                if _is_like(glances[hand], anchor):
                    looks[hand] = look
        # Hands take turns, so that no frame is much slower than the rest.
        for hand in sorted(looks, key=lambda each: -ages[each]):
            if ages[hand] >= self._anchor_frames + (len(looks) < len(crops)):
                del looks[hand]
        due = [hand for hand in range(len(crops)) if hand not in looks]
        readings = _run(self._landmarks, self._pixels, frame, [crops[hand] for hand in due])
        for hand, (seen, answers) in zip(due, readings, strict=True):
            crop, fitting, anchor = crops[hand], crop_around(seen.points), anchors[hand]
            if seen.presence > HOPELESS and misfit(crop, fitting) > POOR_CROP:
                [seen] = self.read(frame, fitting)
                crop, fitting, anchor = fitting, crop_around(seen.points), None
            elif hand in glances:
                anchor = _anchor(answers, glances[hand], frame.index)
            looks[hand] = Look(seen, crop, fitting, anchor)
        return [looks[hand] for hand in range(len(crops))]

    def _glance(self, frame: Sightings, crops: Sequence[Crop]) -> list[Answers]:
        if not self._follower:
            return []
        warps = [crop.facing(frame.intrinsics).warp(FOLLOWER_PIXELS, to_rgb=True) for crop in crops]
        return self._follower.run_crops(frame.bgr, warps)


def _run(
    network: NetworkKernel, pixels: int, frame: Sightings, crops: Sequence[Crop]
) -> list[tuple[Landmarks, Answers]]:
    facing = [crop.facing(frame.intrinsics) for crop in crops]
    answers = network.run_crops(frame.bgr, [crop.warp(pixels, to_rgb=True) for crop in facing])
    return [(in_frame(each, crop), each) for each, crop in zip(answers, facing, strict=True)]


def _anchor(answers: Answers, glance: Answers, frame: int) -> Anchor:
    points, shape_m, scores = answers[:3]
    offsets = points - glance[0], shape_m - glance[1]
    is_sound = scores.item(0) > MIN_PRESENCE and _mean_length(offsets[0]) < MAX_GAP
    return Anchor(*offsets, scores, glance[0], glance[2].item(0), frame, is_sound)


def _corrected(frame: Sightings, glance: Answers, crop: Crop, anchor: Anchor) -> Look:
    answers = [glance[0] + anchor.point_offsets, glance[1] + anchor.shape_offsets, anchor.scores]
    seen = in_frame(answers, crop.facing(frame.intrinsics))
    return Look(seen, crop, crop_around(seen.points), anchor)


def _is_like(glance: Answers, anchor: Anchor) -> bool:
    """Tell whether the follower still sees much the hand that it saw at the anchor."""
    is_there = glance[2].item(0) > anchor.glanced_presence - MAX_PRESENCE_FALL
    return is_there and _mean_length(glance[0] - anchor.glanced_points, centred=True) < MAX_CHANGE


def _mean_length(offsets: F32, centred: bool = False) -> float:
    """Return the mean of 21 joints' offsets in the picture. `centred` takes out their shift."""
    xs, ys, _ = np.reshape(offsets, (21, 3)).T.tolist()
    steps = list(map(complex, xs, ys))
    shift = centred * sum(steps) / 21
    return sum(abs(step - shift) for step in steps) / 21
