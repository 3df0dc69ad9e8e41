"""Depth frames to skeletons."""

import math
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from handwire.choices import Method
from handwire.depth import views as geometry
from handwire.depth.detection import detect
from handwire.depth.model import PoseModel
from handwire.result import Hand, Side, Sighting
from handwire_kernels.arrays import F32, F64, I32, U16, Array
from handwire_kernels.backend import Backend
from handwire_kernels.jit import jit
from handwire_kernels.pose_layout import Camera

TYPICAL_ERROR_MM = 12.0  # the judge's unit
HALF_CONFIDENCE_MM = 20.0  # the expected error at which confidence is 0.5
FLESH_MM = 16.0  # from a joint to the skin
FOREARM_MM, REACH_MM = 100.0, 45.0  # this far down the arm, a wearer's is this much nearer
MAX_LEAN = 2.0
AS_RIGHT, AS_LEFT = 0, 1


@dataclass(frozen=True)
class Skeletons:
    """Hands in frame order, each estimated as a right hand and as a left."""

    views: Array  # (hands,)
    joints_mm: F32  # (2, hands, joints, 3) in camera space
    errors_mm: Array  # (2, hands): the expected mean joint error
    leftness: F32  # (hands,) log odds


class DepthPipeline:
    def __init__(self, model: PoseModel, backend: Backend, method: Method) -> None:
        self.model = model
        self._method = method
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

    def sightings(self, depth_mm: U16, camera: Camera) -> list[Sighting]:
        found = self.find_skeletons(depth_mm[None], camera)
        centres = geometry.to_pixels(found.views["centre"], camera).tolist()
        return [
            Sighting(tuple(centres[row]), leftness, partial(_hand, found, row, depth_mm, camera))
            for row, leftness in enumerate(found.leftness.tolist())
        ]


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


def _hand(found: Skeletons, row: int, depth_mm: U16, camera: Camera, side: Side) -> Hand:
    guess = AS_LEFT if side == "left" else AS_RIGHT
    joints_mm, error_mm = (
        found.joints_mm[guess, row].astype(float),
        float(found.errors_mm[guess, row]),
    )
    corner = (depth_mm.shape[1] - 1, depth_mm.shape[0] - 1)
    pixels = np.minimum(np.maximum(geometry.to_pixels(joints_mm, camera), 0), corner)
    down = found.views["down"][row]
    return Hand(
        side=side,
        confidence=1 / (1 + (error_mm / HALF_CONFIDENCE_MM) ** 2),
        centre=tuple(pixels.mean(axis=0).tolist()),
        angle=math.atan2(down[1], -down[0]) % math.pi,
        contours=[_silhouette(depth_mm, pixels, joints_mm[:, 2].tolist(), camera[0])],
        joints=joints_mm / 1000,
        error=error_mm / 1000,
    )


def _silhouette(depth_mm: U16, pixels: F64, depths_mm: list[float], focal: float) -> I32:
    """The largest piece of surface that lies among the joints."""
    hull = cv2.convexHull(pixels.astype(np.int32))
    margin = round(FLESH_MM * focal / max(min(depths_mm), 100))
    x, y, width, height = cv2.boundingRect(hull)
    left, top = max(x - margin, 0), max(y - margin, 0)
    window = depth_mm[top : y + height + margin, left : x + width + margin]
    near = np.zeros(window.shape, np.uint8)
    outline = hull - np.array([left, top], np.int32)
    cv2.fillConvexPoly(near, outline, (1,))
    cv2.polylines(near, [outline], True, (1,), 2 * margin + 1)
    nearest, farthest = max(int(min(depths_mm) - 2 * FLESH_MM), 0), int(max(depths_mm) + FLESH_MM)
    near &= (window > nearest) & (window < farthest)
    contours, _ = cv2.findContours(
        near, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top)
    )
    return np.asarray(max(contours, key=cv2.contourArea, default=hull).reshape(-1, 2), np.int32)
