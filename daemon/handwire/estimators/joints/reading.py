"""Reads hands with the landmark network, or between its turns in a video with optical flow."""

from collections.abc import Sequence
from typing import NamedTuple

from handwire.estimators.joints.crops import Crop, crop_around, misfit
from handwire.estimators.joints.flow import Anchor
from handwire.estimators.joints.landmarks import Landmarks, in_frame
from handwire.estimators.joints.model import JointModel
from handwire.estimators.joints.sightings import JointHand, Sightings
from handwire.support.choices import Quality
from handwire_kernels.backend import Backend

# The most frames from one of the network's turns to the next.
READ_EVERY: dict[Quality, int] = {"fast": 4, "best": 2}
# Log odds of a hand.
MIN_CARRIED = 1.5  # a doubtful hand gets the network in every frame
HOPELESS = -2.0  # a second look is not worth its time
POOR_CROP = 0.2  # as a `misfit`. A crop that is this far off is read again


class Look(NamedTuple):
    seen: Landmarks
    crop: Crop  # in which it was seen
    fitting: Crop  # around what was seen
    anchor: Anchor | None


class HandReader:
    def __init__(self, model: JointModel, backend: Backend, quality: Quality) -> None:
        self._network = backend.network(model.best if quality == "best" else model.fast)
        self._pixels = model.crop_pixels
        # Flow would take the CPU's time to spare a GPU's.
        self._read_every = READ_EVERY[quality] if backend.name == "cpu" else 1

    def read(self, frame: Sightings, *crops: Crop) -> list[Landmarks]:
        """Return what the network sees in each crop."""
        facing = [crop.facing(frame.intrinsics) for crop in crops]
        warps = [crop.warp(self._pixels, to_rgb=True) for crop in facing]
        return list(map(in_frame, self._network.run_crops(frame.bgr, warps), facing))

    def follow(self, frame: Sightings, hands: Sequence[JointHand]) -> list[Look]:
        """Return a look at each of the last frame's hands."""
        looks = [self._carried(frame, hand) for hand in hands]
        due = [hand.next_crop for hand, look in zip(hands, looks, strict=True) if not look]
        readings = iter(self.read(frame, *due))
        return [
            look or self._settled(frame, next(readings), hand.next_crop)
            for hand, look in zip(hands, looks, strict=True)
        ]

    def _carried(self, frame: Sightings, hand: JointHand) -> Look | None:
        anchor, crop = hand.anchor, hand.next_crop
        is_recent = anchor and frame.index - anchor.frame < self._read_every
        if anchor and is_recent and (seen := anchor.carried_to(frame.bgr, crop)):
            return Look(seen, crop, crop_around(seen.points), anchor)
        return None

    def _settled(self, frame: Sightings, seen: Landmarks, crop: Crop) -> Look:
        """Read the hand again if the crop was far off, and anchor it if it is plain to see."""
        fitting = crop_around(seen.points)
        if seen.presence > HOPELESS and misfit(crop, fitting) > POOR_CROP:
            [seen] = self.read(frame, fitting)
            crop, fitting = fitting, crop_around(seen.points)
        is_carried = self._read_every > 1 and seen.presence > MIN_CARRIED
        anchor = Anchor.of(frame.index, frame.bgr, seen, crop) if is_carried else None
        return Look(seen, crop, fitting, anchor)
