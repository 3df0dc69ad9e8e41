"""Smooths a hand's joints."""

import numpy as np

from handwire.estimators.base import Pose
from handwire.frame import Intrinsics
from handwire.support.camera import moved, to_camera, to_pixels
from handwire.tracking.one_euro import DRIFT, POINTS, RAW, VELOCITIES, at_rest, update
from handwire_kernels.arrays import F64
from handwire_kernels.jit import jit

# Speeds are in metres a second.
JOINT_TUNING = (65.0, 0.12)
MEASURED_TUNING = (95.0, 0.12)  # for joints whose depth was measured
KEYPOINT_TUNING = (600.0, 0.05)
DISTANCE_TUNING = (12.0, 0.4)

# The keypoints, the hand's distance, and each joint's depth beyond that distance.
Parts = tuple[F64, F64, F64]


class JointFilter:
    """Colour knows a joint's direction far better than its distance, so it smooths them apart."""

    def __init__(self, first: Pose) -> None:
        self.is_color = first.source == "color"
        self._joints = at_rest(first.joints)
        keypoints, distance, relief = map(at_rest, _parts(first.keypoints, first.joints))
        self._parts = keypoints, distance, relief

    @property
    def velocities(self) -> F64:
        return np.array(self._joints[VELOCITIES])

    def follow_camera(self, motion: F64, camera: Intrinsics) -> None:
        """Carry the past into the camera's new space, so that its motion is not smoothed."""
        for rates in (DRIFT, VELOCITIES):
            self._joints[rates] = self._joints[rates] @ motion[:3, :3].T
        for past in (POINTS, RAW):
            self._joints[past] = moved(self._joints[past], motion)
            if self.is_color:
                keypoints, distance, relief = (part[past] for part in self._parts)
                joints = moved(to_camera(np.hstack([keypoints, distance + relief]), camera), motion)
                keypoints[:], distance[:], relief[:] = _parts(to_pixels(joints, camera), joints)

    def update(self, pose: Pose, elapsed_s: float, camera: Intrinsics) -> tuple[F64, F64 | None]:
        """Return the smoothed joints, and the keypoints if they were smoothed on their own."""
        joints = np.ascontiguousarray(pose.joints)
        if not self.is_color:
            update(self._joints, joints, elapsed_s, MEASURED_TUNING, 1.0)
            return self._joints[POINTS].copy(), None
        keypoints = np.ascontiguousarray(pose.keypoints)
        joints = _update_apart(self._parts, self._joints, keypoints, joints, elapsed_s, camera)
        return joints, self._parts[0][POINTS].copy()


@jit
def _parts(keypoints: F64, joints: F64) -> Parts:
    distance, relief = np.empty((1, 1)), np.empty((len(joints), 1))
    distance[0, 0] = 0
    for joint in range(len(joints)):
        distance[0, 0] += joints[joint, 2] / len(joints)
    for joint in range(len(joints)):
        relief[joint, 0] = joints[joint, 2] - distance[0, 0]
    return keypoints, distance, relief


@jit
def _update_apart(
    states: Parts, whole: F64, keypoints: F64, joints: F64, elapsed_s: float, camera: Intrinsics
) -> F64:
    """Return the joints that the smoothed parts make. `whole` only follows their velocities."""
    _, distance, relief = _parts(keypoints, joints)
    update(states[0], keypoints, elapsed_s, KEYPOINT_TUNING, distance[0, 0] / camera[0])
    update(states[1], distance, elapsed_s, DISTANCE_TUNING, 1.0)
    update(states[2], relief, elapsed_s, JOINT_TUNING, 1.0)
    steady = np.empty((len(joints), 3))
    for joint in range(len(joints)):
        steady[joint, 2] = depth = states[1][POINTS, 0, 0] + states[2][POINTS, joint, 0]
        for axis in range(2):
            slope = (states[0][POINTS, joint, axis] - camera[2 + axis]) / camera[axis]
            steady[joint, axis] = slope * depth
    update(whole, steady, elapsed_s, JOINT_TUNING, 1.0)
    return steady
