"""Follows hands from one depth frame to the next.

The last frame says where to look, which holds on to a hand that lies flat on a desk or passes
behind the other. Hands that are close confuse the forest, so the cascade then also starts from
their last poses.
"""

import math
from typing import NamedTuple

import numpy as np

from handwire.estimators.depth import views as geometry
from handwire.estimators.depth.detection import Detector, detect, finalists, searched
from handwire.estimators.depth.erasing import without_hand
from handwire.estimators.depth.reading import SkeletonReader, Skeletons, hands_among
from handwire_kernels.arrays import F32, I64, U16, Array
from handwire_kernels.backend import DepthKernel
from handwire_kernels.pose_layout import Camera

LOYALTY, MAX_LEAD = 0.7, 8.0  # a hand's odds gain this share of their last lead over the floor
SURELY_FOLLOWED = 1.0  # with a lower logit of its own, it may have moved elsewhere
NEAR_MM = 60.0  # to where a hand was expected
CLOSE_MM = 200.0  # between two hands
MOMENTUM = 0.7  # the share of its last step that a hand is expected to take again
SIDE_MEMORY, SURE_SIDE = 0.7, 5.0
SHARPNESS = 4  # two poses are blended by their expected errors to this power


class Expected(NamedTuple):
    """The last frame's hands."""

    views: Array  # where they should be now
    joints_mm: F32  # (hands, joints, 3) as they were
    steps_mm: F32  # (hands, 3) that they should take
    leftness: F32
    leads: F32

    @property
    def is_plain(self) -> bool:
        """Whether there is one hand, and no doubt about its side."""
        return len(self.views) == 1 and abs(self.leftness.item()) > SURE_SIDE

    @property
    def are_close(self) -> bool:
        return len(self.views) == 2 and math.dist(*self.views["centre"].tolist()) < CLOSE_MM


def follow(
    kernel: DepthKernel,
    detector: Detector,
    reader: SkeletonReader,
    depth_mm: U16,
    camera: Camera,
    last: Expected | None,
    must_search: bool,
) -> tuple[Skeletons, Expected | None]:
    """Return the hands in a batch of one frame. All of it is searched if a `last` hand is lost."""
    kernel.load(depth_mm, camera)
    if last is None:
        views, answers = searched(kernel, detector, depth_mm, camera)
    else:
        views, answers = last.views, kernel.inspect(last.views, detector.verifier)
        is_in_doubt = bool(answers[:, 0].min() < SURELY_FOLLOWED)
        answers[:, 0] += LOYALTY * np.minimum(last.leads, MAX_LEAD)
        if is_in_doubt or (must_search and (len(views) > 1 or not reader.knows_clutter)):
            more_views, more_answers = searched(kernel, detector, depth_mm, camera)
            views, answers = geometry.joined(views, more_views), np.vstack([answers, more_answers])
    views, logits = finalists(views, answers)
    if last is not None and last.is_plain and not (must_search or is_in_doubt):
        found = reader.read_as(views, last.leftness.item())
    else:
        found = reader.read(views, depth_mm, camera)
    if last is not None and last.are_close:
        _carry_poses(reader, found, last)
    hands, leads = hands_among(found, logits)
    if len(leads) == 1 and reader.knows_clutter and (must_search or last is None):
        joints_mm = hands.joints_mm[int(hands.leftness[0] > 0), 0]
        rest = without_hand(depth_mm, camera, joints_mm, geometry.sizes_of(hands.views).item())
        others = detect(kernel, detector, rest, camera)
        if len(others.views):
            found = found.joined(reader.read(others.views, rest, camera))
            hands, leads = hands_among(found, np.concatenate([logits, others.logits]))
        kernel.load(depth_mm, camera)
    return hands, _expected(hands, leads, last) if len(leads) else None


def _pairs(views: Array, last: Expected) -> tuple[I64, I64]:
    """Return the rows of views and of last hands that are each other's nearest, and near."""
    gaps_mm = np.linalg.norm(views["centre"][:, None] - last.views["centre"], axis=2)
    nearest = gaps_mm.min(axis=0, initial=NEAR_MM), gaps_mm.min(axis=1, keepdims=True)
    rows, earlier = np.nonzero((gaps_mm <= nearest[0]) & (gaps_mm <= nearest[1]))
    return rows, earlier


def _carry_poses(reader: SkeletonReader, found: Skeletons, last: Expected) -> None:
    """Blend into `found` what the cascade makes of each hand's last pose."""
    rows, earlier = _pairs(found.views, last)
    guesses = (last.leftness[earlier] > 0).astype(np.int64)
    starts_mm = (last.joints_mm + last.steps_mm[:, None])[earlier]
    joints_mm, errors_mm = reader.refine(found.views.take(rows), guesses, starts_mm)
    for guess, row, joints, error in zip(guesses, rows, joints_mm, errors_mm, strict=True):
        share = 1 / (1 + (error / (found.errors_mm[guess, row] + 1e-3)) ** SHARPNESS)
        found.joints_mm[guess, row] += share * (joints - found.joints_mm[guess, row])
        found.errors_mm[guess, row] += share * (error - found.errors_mm[guess, row])


def _expected(found: Skeletons, leads: F32, last: Expected | None) -> Expected:
    leftness, steps_mm = found.leftness.copy(), np.zeros((len(leads), 3), np.float32)
    if last is not None:
        rows, earlier = _pairs(found.views, last)
        leftness[rows] += SIDE_MEMORY * last.leftness[earlier]
    joints_mm = np.where(leftness[:, None, None] > 0, found.joints_mm[1], found.joints_mm[0])
    centres_mm = joints_mm.mean(axis=1)
    if last is not None:
        steps_mm[rows] = MOMENTUM * (centres_mm[rows] - last.joints_mm[earlier].mean(axis=1))
    aims = centres_mm + steps_mm, found.views["down"], geometry.sizes_of(found.views)
    views = geometry.aimed(*(np.array(each, float) for each in aims))
    return Expected(views, joints_mm, steps_mm, leftness, leads)
