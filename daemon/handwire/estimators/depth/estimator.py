"""Depth frames to skeletons."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from handwire.estimators.anatomy import MEDIAPIPE_JOINTS
from handwire.estimators.base import (
    SEARCH_EVERY,
    Detection,
    Estimator,
    Findings,
    Hints,
    Options,
    Pose,
)
from handwire.estimators.depth import views as geometry
from handwire.estimators.depth.detection import detect
from handwire.estimators.depth.erasing import without_hand
from handwire.estimators.depth.following import Expected, follow
from handwire.estimators.depth.model import PoseModel
from handwire.estimators.depth.reading import (
    AS_LEFT,
    AS_RIGHT,
    SkeletonReader,
    Skeletons,
    hands_among,
)
from handwire.estimators.depth.stillness import Held, held_still
from handwire.estimators.grounding import hand_sizes
from handwire.frame import Frame
from handwire.result import Side
from handwire.support.camera import to_pixels
from handwire_kernels.arrays import U16
from handwire_kernels.backend import Backend
from handwire_kernels.pose_layout import Camera

HALF_CONFIDENCE_MM = 20.0  # the judged error at which confidence is 0.5
MAX_ERROR_MM = 120.0
COLOURS_HAND_MM = 80.0  # a skeleton this near to one from colour is of the same hand
GUESSES: dict[Side, int] = {"left": AS_LEFT, "right": AS_RIGHT}


class Memory(NamedTuple):
    expected: Expected | None = None
    held: Sequence[Held] = ()


class DepthEstimator(Estimator):
    def __init__(self, model: PoseModel, backend: Backend, options: Options) -> None:
        self.model = model
        self._follows = options.method == "default"
        self._holds_still = options.smooth and self._follows
        self.joint_names = model.skeleton.names
        self.bones = model.skeleton.lines()
        self._kernel = backend.depth_kernel()
        self._reader = SkeletonReader(model, self._kernel, votes_only=not self._follows)
        # Compile now, so that no frame waits for it.
        blank = np.zeros((1, 8, 8), np.uint16), (100.0, 100.0, 4.0, 4.0)
        self.find_skeletons(*blank)
        geometry.of_hands(np.empty((0, 21, 3)), np.empty(0))
        without_hand(*blank, np.ones((1, 3), np.float32), 1.0)

    def find_skeletons(self, depth_mm: U16, camera: Camera) -> Skeletons:
        """Return the hands in a (frames, h, w) batch, in which each frame stands alone."""
        views, logits = detect(self._kernel, self.model.detector, depth_mm, camera)
        return hands_among(self._reader.read(views, depth_mm, camera), logits)[0]

    def detect(self, frame: Frame, scan: object, hints: Hints) -> Findings:
        assert frame.depth_mm is not None and frame.intrinsics
        batch = frame.depth_mm[None], frame.intrinsics
        last, held = hints.memory if hints.memory and self._follows else Memory()
        parts = self._kernel, self.model.detector, self._reader
        found, expected = follow(*parts, *batch, last, hints.scene.frames % SEARCH_EVERY == 0)
        hands = self._detections(found, frame.intrinsics, frame.size)
        if self._holds_still and not frame.still:
            held = held_still(hands, frame.depth_mm, held)
            hands = [each.found for each in held]
        if coloured := [each for each in hints.found if _is_grounded(each)]:
            hands = self._with_colour(coloured, hands, *batch)
        return Findings(hands, Memory(expected, held))

    def _with_colour(
        self, coloured: list[Detection], own: list[Detection], depth_mm: U16, camera: Camera
    ) -> list[Detection]:
        """Return colour's hands with depth's say in them, and then the other hands of `own`."""
        starts_mm = 1000 * np.array([each.poses["left"].joints for each in coloured])
        views = geometry.of_hands(starts_mm, hand_sizes(starts_mm))
        found = self._reader.read(views, depth_mm, camera, starts_mm)

        def pose(guess: int, row: int) -> Pose:
            joints = found.joints_mm[guess, row].astype(float) / 1000
            keypoints, error = to_pixels(joints, camera), self._error(found.errors_mm[guess, row])
            return replace(
                coloured[row].poses["left"], joints=joints, keypoints=keypoints, error=error
            )

        def is_other(hand: Detection) -> bool:
            gaps_mm = views["centre"] - 1000 * hand.poses["left"].joints.mean(axis=0)
            return bool(np.linalg.norm(gaps_mm, axis=1).min() > COLOURS_HAND_MM)

        hands = [
            Detection(coloured[row].place, None, {s: pose(GUESSES[s], row) for s in GUESSES}, odds)
            for row, odds in enumerate(found.leftness.tolist())
        ]
        return [*hands, *filter(is_other, own)]

    def _detections(
        self, found: Skeletons, camera: Camera, size: tuple[int, int]
    ) -> list[Detection]:
        places = to_pixels(found.views["centre"], camera).tolist()
        joints = found.joints_mm.astype(float) / 1000
        keypoints = to_pixels(joints, camera)
        corner = (size[0] - 1, size[1] - 1)
        centres = np.minimum(np.maximum(keypoints, 0), corner).mean(axis=2).tolist()
        errors_mm, downs = found.errors_mm.tolist(), found.views["down"].tolist()

        def pose(guess: int, row: int) -> Pose:
            return Pose(
                confidence=1 / (1 + (errors_mm[guess][row] / HALF_CONFIDENCE_MM) ** 2),
                centre=tuple(centres[guess][row]),
                angle=math.atan2(downs[row][1], -downs[row][0]) % math.pi,
                joints=joints[guess, row],
                keypoints=keypoints[guess, row],
                source="depth",
                is_standard=self.joint_names == MEDIAPIPE_JOINTS,
                error=self._error(errors_mm[guess][row]),
            )

        return [
            Detection(
                tuple(places[row]), None, {s: pose(GUESSES[s], row) for s in GUESSES}, leftness
            )
            for row, leftness in enumerate(found.leftness.tolist())
        ]

    def _error(self, judged_mm: float) -> float:
        # The judge's high errors are partly its doubt that this is a hand at all.
        return (
            math.hypot(judged_mm / (1 + judged_mm / MAX_ERROR_MM), self.model.least_error_mm) / 1000
        )


def _is_grounded(found: Detection) -> bool:
    return bool(found.poses) and found.poses["left"].source == "both"
