"""Reads skeletons from views, and decides which of them are hands."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from handwire.estimators.depth import views as geometry
from handwire.estimators.depth.detection import DOUBT_MM
from handwire.estimators.depth.model import PoseModel
from handwire_kernels.arrays import F32, F64, I64, U16, Array
from handwire_kernels.backend import DepthKernel
from handwire_kernels.jit import jit
from handwire_kernels.pose_layout import Camera, PoseArrays

TYPICAL_ERROR_MM = 12.0  # the judge's unit
GUIDED_ERROR = 0.55  # of what the judge expects, which knows only poses from depth alone
AS_RIGHT, AS_LEFT = 0, 1
FOREARM_MM, REACH_MM = 100.0, 45.0  # this far down the arm, a wearer's is this much nearer
MAX_LEAN = 2.0

# The log odds of a hand are the verifier's logit, moved by the error that the judge expects.
NEUTRAL_ERROR_MM, ODDS_A_LOG_ERROR = 30.0, 3.0
MAX_HANDS = 2
FIRST_HAND_FLOOR, SECOND_HAND_FLOOR = -2.5, 0.5
SURE_WITHIN_MM = 650.0  # farther off, where a hand is few pixels, the floor rises
SAME_HAND_MM = 50.0


class Skeletons(NamedTuple):
    """Hands in frame order, each estimated as a right hand and as a left."""

    views: Array  # (hands,)
    joints_mm: F32  # (2, hands, joints, 3) in camera space
    errors_mm: F32  # (2, hands): the expected mean joint error
    leftness: F32  # (hands,) log odds

    def take(self, rows: I64) -> "Skeletons":
        sides = self.joints_mm.take(rows, 1), self.errors_mm.take(rows, 1)
        return Skeletons(self.views.take(rows), *sides, self.leftness.take(rows))

    def joined(self, other: "Skeletons") -> "Skeletons":
        return Skeletons(
            geometry.joined(self.views, other.views),
            np.concatenate([self.joints_mm, other.joints_mm], axis=1),
            np.concatenate([self.errors_mm, other.errors_mm], axis=1),
            np.concatenate([self.leftness, other.leftness]),
        )


class SkeletonReader:
    """For views of the batch that the kernel has loaded."""

    def __init__(self, model: PoseModel, kernel: DepthKernel, votes_only: bool) -> None:
        self._model, self._kernel, self._votes_only = model, kernel, votes_only
        self._guide = replace(model.arrays, stages=model.guide)
        # Only a model that was trained in whole rooms has a guide. The judge of any other has seen
        # nothing but hands, and would take the stump of an erased one for another.
        self.knows_clutter = bool(model.guide)

    def read(
        self, views: Array, depth_mm: U16, camera: Camera, colours_mm: F64 | None = None
    ) -> Skeletons:
        """Return each view's skeleton, starting from the forest's vote or from colour's joints."""
        # The model knows right hands only: try each hand as it is and mirrored.
        both = views.take(np.arange(2 * len(views)), mode="wrap")
        both["right"][len(views) :] *= -1
        if colours_mm is None:
            joints, errors, logits = self._posed(both, self._model.arrays)
        else:
            joints, errors, logits = self._posed(both, self._guide, np.tile(colours_mm, (2, 1, 1)))
            errors *= GUIDED_ERROR
        as_right, as_left = logits.reshape(2, -1)
        leftness = (as_left - as_right) / 2 + _lean(views, depth_mm, camera)
        joints = joints.reshape(2, len(views), *joints.shape[1:])
        return Skeletons(views, joints, errors.reshape(2, -1), leftness)

    def read_as(self, views: Array, leftness: float) -> Skeletons:
        """Do the same in half the time for a known side. Its skeleton stands for both guesses."""
        own = geometry.mirrored(views) if leftness > 0 else views
        joints, errors, logits = self._posed(own, self._model.arrays)
        return Skeletons(
            views,
            np.array([joints] * 2),
            np.array([errors] * 2),
            math.copysign(1, leftness) * logits,
        )

    def refine(self, views: Array, guesses: I64, starts_mm: Array) -> tuple[F32, F32]:
        """Return joints and errors that the cascade reaches from these poses, of known sides."""
        views = views.copy()
        views["right"][guesses == AS_LEFT] *= -1
        return self._posed(views, self._model.arrays, starts_mm)[:2]

    def _posed(
        self, views: Array, arrays: PoseArrays, starts_mm: Array | None = None
    ) -> tuple[F32, F32, F32]:
        """Return joints, their errors, and the logits that each view's side is the right one."""
        starts = None if starts_mm is None else geometry.into_view(views, starts_mm)
        poses = self._kernel.estimate(views, arrays, starts)
        joints = poses.voted if self._votes_only else self._model.skeleton.plausible(poses.refined)
        log_errors, logits = poses.verdicts.T
        errors_mm = TYPICAL_ERROR_MM * np.exp(np.minimum(log_errors, 5)) * geometry.sizes_of(views)
        return geometry.from_view(views, joints), errors_mm, logits


def hands_among(found: Skeletons, logits: F32) -> tuple[Skeletons, F32]:
    """Return those that are hands, each frame's surest first, and by how much each passed."""
    errors = found.errors_mm.min(axis=0) / geometry.sizes_of(found.views)
    odds: Array = logits + ODDS_A_LOG_ERROR * np.log(NEUTRAL_ERROR_MM / (errors + 1e-3))
    centres = found.joints_mm.mean(axis=(0, 2))
    order = np.lexsort((centres[:, 2] / DOUBT_MM - odds, found.views["frame"]))
    leads = _leads(found.views.take(order), centres.take(order, 0), odds.take(order))
    return found.take(order[leads > 0]), leads[leads > 0]


@jit
def _leads(views: Array, centres: F32, odds: F32) -> F32:
    """Return how far each one's odds are above its floor, or 0 if it has no place."""
    leads = np.zeros(len(views), np.float32)
    first = count = 0
    for i in range(len(views)):
        if i and views[i]["frame"] != views[i - 1]["frame"]:
            count = 0
        depth = centres[i, 2]
        floor = FIRST_HAND_FLOOR + max(depth - SURE_WITHIN_MM, 0) / DOUBT_MM
        if count:
            # A second hand is seldom far behind the first.
            behind = max(depth - centres[first, 2] - DOUBT_MM / 2, 0)
            floor = max(floor, SECOND_HAND_FLOOR + 2 * behind / DOUBT_MM)
            squared = 0.0
            for axis in range(3):
                squared += (centres[i, axis] - centres[first, axis]) ** 2
            if count == MAX_HANDS or squared < SAME_HAND_MM**2:
                continue
        if odds[i] > floor:
            leads[i], first, count = odds[i] - floor, i, count + 1
    return leads


@jit
def _lean(views: Array, depth_mm: U16, camera: Camera) -> F32:
    """Log odds of left: an arm that reaches out from under the camera comes from its own side."""
    odds = np.zeros(len(views), np.float32)
    for i in range(len(views)):
        view = views[i]
        centre, (across, down, away) = view["centre"], view["down"]
        x, y, z = (
            centre[0] + FOREARM_MM * across,
            centre[1] + FOREARM_MM * down,
            centre[2] + FOREARM_MM * away,
        )
        row, column = int(y / z * camera[1] + camera[3]), int(x / z * camera[0] + camera[2])
        if down > 0 and 0 <= row < depth_mm.shape[1] and 0 <= column < depth_mm.shape[2]:
            is_reaching = 0 < depth_mm[view["frame"], row, column] < centre[2] - REACH_MM
            odds[i] = is_reaching * -MAX_LEAN * math.tanh(3 * across / math.hypot(across, down))
    return odds
