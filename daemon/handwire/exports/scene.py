"""What the exports for robotics tools share: frames of reference, time stamps and pictures."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from handwire.errors import require
from handwire.exports.drawing import SIDE_BGR, picture_of
from handwire.frame import Frame
from handwire.result import Hand, Result
from handwire.support.camera import usual_intrinsics
from handwire_client import Event
from handwire_kernels.arrays import F64

# As ROS has them (REP 103): a link has x forward, y left and z up, and an optical frame has
# x right, y down and z forward.
WORLD, LINK, OPTICAL = "world", "camera_link", "camera_optical_frame"
OPTICAL_IN_LINK = [-0.5, 0.5, -0.5, 0.5]
JOINT_M, BONE_M = 0.012, 0.006  # diameters
JPEG_QUALITY = 90
MAX_SECONDS = 2**31 - 1  # of a time in ROS


class Transform(NamedTuple):
    parent: str
    child: str
    position: list[float]
    quaternion: list[float]  # x, y, z, w


def named_hands(result: Result) -> Iterator[tuple[str, Hand]]:
    """Yield "left" and "right", and for further hands "left_2" and so on."""
    for hand, value in zip(result.hands, result.mask_values, strict=True):
        yield hand.side if value <= 2 else f"{hand.side}_{(value + 1) // 2}", hand


def transforms(result: Result) -> Iterator[Transform]:
    """Yield the chain from the world, if the camera's pose is known, to each wrist."""
    if result.camera_to_world:
        from scipy.spatial.transform import Rotation  # slow to import

        pose = np.array(result.camera_to_world)
        turn = Rotation.from_matrix(pose[:3, :3]) * Rotation.from_quat(OPTICAL_IN_LINK).inv()
        yield Transform(WORLD, LINK, pose[:3, 3].tolist(), turn.as_quat().tolist())
    yield Transform(LINK, OPTICAL, [0.0] * 3, OPTICAL_IN_LINK)
    for name, hand in named_hands(result):
        if hand.wrist_pose is not None:
            position, turn = hand.wrist_pose[:3], hand.wrist_pose[3:]
            # It was rounded, and tf2 refuses a quaternion that is not of unit length.
            yield Transform(
                OPTICAL, f"{name}_wrist", position.tolist(), (turn / np.linalg.norm(turn)).tolist()
            )


def camera_matrix(result: Result) -> F64:
    fx, fy, cx, cy = result.intrinsics or usual_intrinsics(*result.size)
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def bone_ends(result: Result, points: F64) -> F64:
    """Return the two ends of each bone, as (bones, 2, axes)."""
    return np.asarray(points[np.array(result.bones, int).reshape(-1, 2)])


def rgba(hand: Hand, alpha: float = 1.0) -> tuple[float, float, float, float]:
    blue, green, red = SIDE_BGR[hand.side]
    return red / 255, green / 255, blue / 255, alpha


def event_text(event: Event) -> str:
    return " ".join(filter(None, (event.side, event.type, event.name)))


def jpeg(frame: Frame) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY]
    return cv2.imencode(".jpg", picture_of(frame), options)[1].tobytes()


class Stamps:
    """Gives results nanoseconds that start at zero or later and never fall, as these tools need."""

    def __init__(self, uses_start_time: bool = True) -> None:
        self._uses_start_time = uses_start_time
        self._shift_ns, self._last_ns = 0, -1

    def of(self, result: Result) -> int:
        require(abs(result.time) < MAX_SECONDS, f"a time of {result.time:g} s cannot be stored")
        start_s = (self._uses_start_time and result.start_time) or 0
        if not 0 <= start_s + result.time < MAX_SECONDS:  # a camera whose clock was never set
            start_s = 0
        time_ns = round(1e9 * start_s) + round(1e9 * result.time)
        self._shift_ns = max(self._shift_ns, self._last_ns + 1 - time_ns)
        self._last_ns = time_ns + self._shift_ns
        return self._last_ns
