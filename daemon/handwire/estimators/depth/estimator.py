"""Depth frames to skeletons."""

import math
from dataclasses import dataclass

import numpy as np

from handwire.estimators.anatomy import MEDIAPIPE_JOINTS
from handwire.estimators.base import Detection, Estimator, Findings, Hints, Options, Pose
from handwire.estimators.depth import views as geometry
from handwire.estimators.depth.detection import detect
from handwire.estimators.depth.model import PoseModel
from handwire.estimators.depth.stillness import held_still
from handwire.frame import Frame
from handwire.result import Side
from handwire.support.camera import to_pixels
from handwire_kernels.arrays import F32, U16, Array
from handwire_kernels.backend import Backend
from handwire_kernels.jit import jit
from handwire_kernels.pose_layout import Camera

TYPICAL_ERROR_MM = 12.0  # the judge's unit
HALF_CONFIDENCE_MM = 20.0  # the expected error at which confidence is 0.5
FOREARM_MM, REACH_MM = 100.0, 45.0  # this far down the arm, a wearer's is this much nearer
MAX_LEAN = 2.0
AS_RIGHT, AS_LEFT = 0, 1
GUESSES: dict[Side, int] = {"left": AS_LEFT, "right": AS_RIGHT}


@dataclass(frozen=True)
class Skeletons:
    """Hands in frame order, each estimated as a right hand and as a left."""

    views: Array  # (hands,)
    joints_mm: F32  # (2, hands, joints, 3) in camera space
    errors_mm: Array  # (2, hands): the expected mean joint error
    leftness: F32  # (hands,) log odds


class DepthEstimator(Estimator):
    def __init__(self, model: PoseModel, backend: Backend, options: Options) -> None:
        self.model = model
        self._method = options.method
        self._holds_still = options.smooth and options.method == "default"
        self.joint_names = model.skeleton.names
        self.bones = model.skeleton.lines()
        self._kernel = backend.depth_kernel()
        # Compile now, so that no frame waits for it.
        self.find_skeletons(np.zeros((1, 8, 8), np.uint16), (100.0, 100.0, 4.0, 4.0))

    def find_skeletons(self, depth_mm: U16, camera: Camera) -> Skeletons:
        """For a (frames, h, w) batch; each frame stands alone."""
        views, _ = detect(self._kernel, self.model.detector, depth_mm, camera)
        # The model knows right hands only: try each hand as it is and mirrored.
        both = views.take(np.arange(2 * len(views)), mode="wrap")
        both["right"][len(views) :] *= -1
        poses = self._kernel.estimate(both, self.model.arrays)
        joints = (
            poses.voted if self._method == "paper" else self.model.skeleton.plausible(poses.refined)
        )
        log_errors, logits = poses.verdicts.T.reshape(2, 2, -1)
        return Skeletons(
            views,
            geometry.from_view(both, joints).reshape(2, len(views), *joints.shape[1:]),
            TYPICAL_ERROR_MM * np.exp(np.minimum(log_errors, 5)) * geometry.sizes_of(views),
            (logits[AS_LEFT] - logits[AS_RIGHT]) / 2 + _lean(views, depth_mm, camera),
        )

    def detect(self, frame: Frame, scan: object, hints: Hints) -> Findings:
        assert frame.depth_mm is not None and frame.intrinsics
        found = self.find_skeletons(frame.depth_mm[None], frame.intrinsics)
        places = to_pixels(found.views["centre"], frame.intrinsics).tolist()
        joints = found.joints_mm.astype(float) / 1000
        keypoints = to_pixels(joints, frame.intrinsics)
        corner = (frame.size[0] - 1, frame.size[1] - 1)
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
                error=errors_mm[guess][row] / 1000,
            )

        hands = [
            Detection(
                tuple(places[row]), None, {s: pose(GUESSES[s], row) for s in GUESSES}, leftness
            )
            for row, leftness in enumerate(found.leftness.tolist())
        ]
        if not self._holds_still or frame.still:
            return Findings(hands)
        held = held_still(hands, frame.depth_mm, hints.memory or ())
        return Findings([each.found for each in held], held)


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
