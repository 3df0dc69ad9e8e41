"""Smooths a hand's joints."""

import numpy as np

from handwire.estimators.base import Pose
from handwire.frame import Intrinsics
from handwire.support.camera import moved, to_camera, to_pixels
from handwire.tracking.one_euro import OneEuro
from handwire_kernels.arrays import F64

# For `OneEuro`: hertz for each metre a second, and the speed of noise.
JOINT_FILTER = (65.0, 0.12)
KEYPOINT_FILTER = (600.0, 0.05)
DISTANCE_FILTER = (12.0, 0.4)


class JointFilter:
    """Colour knows a joint's direction far better than its distance, so it smooths them apart."""

    def __init__(self, first: Pose) -> None:
        self.is_color = first.source == "color"
        self._joints = OneEuro(first.joints, *JOINT_FILTER)
        distance = first.joints[:, 2:].mean(keepdims=True)
        self._keypoints = OneEuro(first.keypoints, *KEYPOINT_FILTER)
        self._distance = OneEuro(distance, *DISTANCE_FILTER)
        self._relief = OneEuro(first.joints[:, 2:] - distance, *JOINT_FILTER)

    @property
    def velocities(self) -> F64:
        return self._joints.velocities.copy()

    def follow_camera(self, motion: F64, camera: Intrinsics) -> None:
        """Carry the past into the camera's new space, so that its motion is not smoothed."""
        for state in ("points", "raw"):
            joints = moved(getattr(self._joints, state), motion)
            setattr(self._joints, state, joints)
            if self.is_color:
                parts = self._keypoints, self._distance, self._relief
                keypoints, distance, relief = (getattr(part, state) for part in parts)
                joints = moved(to_camera(np.hstack([keypoints, distance + relief]), camera), motion)
                distance = joints[:, 2:].mean(keepdims=True)
                values = to_pixels(joints, camera), distance, joints[:, 2:] - distance
                for part, value in zip(parts, values, strict=True):
                    setattr(part, state, value)

    def update(self, pose: Pose, elapsed_s: float, camera: Intrinsics) -> tuple[F64, F64]:
        """Return the smoothed joints and keypoints."""
        if not self.is_color:
            self._joints.update(pose.joints, elapsed_s)
            return self._joints.points.copy(), to_pixels(self._joints.points, camera)
        distance = pose.joints[:, 2:].mean(keepdims=True)
        self._keypoints.update(pose.keypoints, elapsed_s, distance.item() / camera[0])
        self._distance.update(distance, elapsed_s)
        self._relief.update(pose.joints[:, 2:] - distance, elapsed_s)
        depths = self._distance.points + self._relief.points
        joints = to_camera(np.hstack([self._keypoints.points, depths]), camera)
        self._joints.update(joints, elapsed_s)
        return joints, self._keypoints.points.copy()
