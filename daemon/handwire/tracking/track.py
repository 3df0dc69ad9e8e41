"""One hand over time: where it is expected, how sure its side is, and its smoothed motion."""

import math
from dataclasses import dataclass

import numpy as np

from handwire.estimators.base import Detection, Point
from handwire.frame import Intrinsics
from handwire.result import Side
from handwire.support.camera import to_pixels
from handwire.tracking.joint_filter import JointFilter
from handwire.tracking.one_euro import POINTS, VELOCITIES, at_rest, update
from handwire.tracking.skeleton import HandSkeleton
from handwire_kernels.arrays import F64

# Distances without a unit are in frame widths.
NEAR = 0.12
NEAR_PER_S = 0.6  # a hand that has been out of sight may have gone farther
LEAP_M, LEAP_M_PER_S = 0.06, 2.5  # the most that a hand moves between two sightings
NOWHERE = [math.nan] * 3
MAX_LEAD_S = 0.1  # how far ahead a velocity is believed
SETTLING_S = 0.6
CENTRE_TUNING = (70.0, 0.05)
SIGNS: dict[Side, int] = {"left": 1, "right": -1}


@dataclass(slots=True)
class TrackedHand:
    """A detection, with what its track adds."""

    detection: Detection
    id: int
    side: Side  # as it looks in the picture
    centre: Point
    velocity: Point
    joints: F64 | None = None
    joint_velocities: F64 | None = None
    keypoints: F64 | None = None
    angles: F64 | None = None
    wrist_pose: F64 | None = None


class Track:
    def __init__(
        self, id: int, side: Side, first: Detection, time_s: float, is_still: bool = False
    ) -> None:
        self.id, self.side, self.place = id, side, first.place
        self.seen_s = time_s
        self.placed_s = time_s  # when it was last seen, or taken to be behind another hand
        self.trust = self._agreement(first) / 2  # in its side, 0 to 1
        self._centre = at_rest(np.array([first.best_part(side).centre]))
        self._velocity: Point = (0.0, 0.0)
        self._position_m = NOWHERE
        self._joints: JointFilter | None = None
        self._skeleton: HandSkeleton | None = None
        self._is_still = is_still

    def miss(self, place: Point, width: int, time_s: float) -> float:
        """Return how far `place` is from where the hand is expected. Up to 1 counts as near."""
        gap_s = time_s - self.placed_s
        lead_s, (x, y), (across, down) = min(gap_s, MAX_LEAD_S), self.place, self._velocity
        pixels = math.dist(place, (x + lead_s * across, y + lead_s * down))
        return pixels / width / (NEAR + NEAR_PER_S * gap_s)

    def rules_out(self, found: Detection, width: int, time_s: float) -> bool:
        """Tell whether it is too far off to be this hand. A hidden one may come out anywhere."""
        leap_m = math.dist(self._position_of(found), self._position_m)
        if leap_m > LEAP_M + LEAP_M_PER_S * (time_s - self.seen_s):
            return True
        return self.placed_s == self.seen_s and self.miss(found.place, width, time_s) > 3

    def _position_of(self, found: Detection) -> list[float]:
        """Return the middle of its joints, or NaN unless they come from depth alone."""
        pose = found.poses.get(self.side)
        return pose.joints.mean(axis=0).tolist() if pose and pose.source == "depth" else NOWHERE

    def forget_joints(self) -> None:
        self._joints = None

    def follow_camera(self, motion: F64, camera: Intrinsics) -> None:
        if self._joints:
            self._joints.follow_camera(motion, camera)

    def advance(
        self, found: Detection, width: int, time_s: float, camera: Intrinsics, smooth: bool
    ) -> TrackedHand:
        elapsed_s, self.seen_s = float(time_s - self.seen_s), time_s
        self.place, self.placed_s, self._position_m = found.place, time_s, self._position_of(found)
        self.trust = min(max(self.trust + self._agreement(found) * elapsed_s / SETTLING_S, 0), 1)

        centre = found.best_part(self.side).centre
        update(self._centre, np.array([centre], float), elapsed_s, CENTRE_TUNING, 1 / width)
        state = self._centre.tolist()
        self._velocity = tuple(state[VELOCITIES][0])
        centre = tuple(state[POINTS][0]) if smooth else centre
        hand = TrackedHand(found, self.id, self.side, centre, self._velocity)
        if not found.poses:
            self.forget_joints()
            return hand
        pose = found.poses[self.side]
        if not self._joints or self._joints.is_color != (pose.source == "color"):
            self._joints = JointFilter(pose)
        steady = self._joints.update(pose, elapsed_s, camera)
        joints, keypoints = steady if smooth else (pose.joints, pose.keypoints)
        hand.joints, hand.joint_velocities = joints, self._joints.velocities
        if pose.is_standard:
            if not (smooth and self._skeleton):
                is_guessed = smooth and pose.source == "color" and not self._is_still
                self._skeleton = HandSkeleton(self.side, starts_as_usual=is_guessed)
            fitted, hand.angles, hand.wrist_pose = self._skeleton.fit(joints)
            hand.joints = fitted if smooth else joints
        if keypoints is None:
            keypoints = to_pixels(hand.joints if pose.source == "depth" else joints, camera)
        hand.keypoints = keypoints
        return hand

    def _agreement(self, found: Detection) -> float:
        return math.tanh(SIGNS[self.side] * found.leftness / 3)
