"""Fits one skeleton to a hand over time: bones that keep their lengths, and joints with limits."""

import math

import numpy as np

from handwire.result import Side
from handwire.support.vectors import Vector, at, cross, dot, mix, placed, square_to, store, unit
from handwire.tracking.palm import palm_axes
from handwire_kernels.arrays import F64
from handwire_kernels.jit import jit
from handwire_kernels.subroutine import subroutine

SETTLED_FRAMES = 300  # the shape is the mean of about this many
# One colour frame gives a bone's length only to a tenth, so colour starts from this mean hand.
# A row is a digit's root (along the palm, towards the thumb, out of the back) and its three bones.
USUAL_HAND_MM = np.array(
    [
        [22.1, 29.1, -16.6, 36.2, 30.5, 21.3],
        [88.6, 28.2, -4.3, 36.3, 21.3, 17.9],
        [88.6, 8.6, 0.2, 38.3, 23.1, 18.5],
        [82.8, -8.6, -0.2, 34.7, 21.9, 16.9],
        [73.2, -24.4, -4.3, 27.9, 17.2, 13.6],
    ]
)
USUAL_HAND_FRAMES = 45  # that it counts for. With more, bones are steadier but fit less well
# Radians, for the thumb's three bones and then a finger's: least and most flexion, and sideways.
LIMITS = np.radians(
    [
        [(-30, 90, 180), (-45, 90, 60), (-50, 100, 45)],
        [(-45, 110, 50), (-20, 125, 25), (-25, 100, 25)],
    ]
)


class HandSkeleton:
    """For MediaPipe's 21 joints."""

    def __init__(self, side: Side, starts_as_usual: bool = False) -> None:
        self._sign = 1.0 if side == "right" else -1.0
        # In the wrist's frame: where each digit starts, and its bones' lengths.
        self._roots, self._lengths = (
            USUAL_HAND_MM[:, :3] * (1, self._sign, 1) / 1000,
            USUAL_HAND_MM[:, 3:] / 1000,
        )
        self._frames = USUAL_HAND_FRAMES * starts_as_usual

    def fit(self, joints: F64) -> tuple[F64, F64, F64]:
        """Return the fitted joints, the 20 angles, and the wrist's position and quaternion."""
        self._frames = min(self._frames + 1, SETTLED_FRAMES)
        fitted, angles, wrist = np.empty((21, 3)), np.empty(20), np.empty(7)
        shape = self._roots, self._lengths, 1 / self._frames
        _fit(np.ascontiguousarray(joints), self._sign, *shape, fitted, angles, wrist)
        return fitted, angles, wrist


@jit
def _fit(
    joints: F64,
    sign: float,
    roots: F64,
    lengths: F64,
    weight: float,
    fitted: F64,
    angles: F64,
    wrist: F64,
) -> None:
    """Update the shape by `weight`, and then aim each bone from its placed parent at its joint."""
    start = at(joints, 0)
    length_axis, back = palm_axes(joints, (0, 5, 9, 13, 17), sign)
    along = unit(length_axis)
    side = cross(back, along)  # towards the thumb of a right hand
    # The palm is placed where it best matches the wrist and the digits' roots.
    origin = mix(start, 1 / 6, start, 0.0)
    for digit in range(5):
        root = mix(at(joints, 1 + 4 * digit), 1.0, start, -1.0)
        for axis, direction in enumerate((along, side, back)):
            roots[digit, axis] += weight * (dot(root, direction) - roots[digit, axis])
        offset = placed(at(roots, digit), along, side, back)
        origin = mix(origin, 1.0, mix(at(joints, 1 + 4 * digit), 1.0, offset, -1.0), 1 / 6)
    store(fitted, 0, origin)
    _store_pose(origin, along, side, back, wrist)

    for digit in range(5):
        end = mix(origin, 1.0, placed(at(roots, digit), along, side, back), 1.0)
        store(fitted, 1 + 4 * digit, end)
        ahead, inward = along, mix(back, -1.0, back, 0.0)
        for bone in range(3):
            child = 2 + 4 * digit + bone
            seen = mix(at(joints, child), 1.0, at(joints, child - 1), -1.0)
            lengths[digit, bone] += weight * (math.sqrt(dot(seen, seen)) - lengths[digit, bone])
            if digit == 0 and bone == 1:  # the thumb bends across the palm
                inward = square_to(mix(side, -sign, back, -0.3), ahead)
            across = cross(ahead, inward)
            aim = unit(mix(at(joints, child), 1.0, end, -1.0))
            forwards, inwards, sideways = dot(aim, ahead), dot(aim, inward), dot(aim, across)
            least, most, widest = LIMITS[min(digit, 1), bone]
            # A thumb's root can point straight sideways, where flexion would mean nothing.
            is_thumb_root = digit == 0 and bone == 0
            if is_thumb_root:
                flexion = math.atan2(inwards, math.hypot(forwards, sideways))
                spread = math.atan2(sideways, forwards)
            else:
                flexion = math.atan2(inwards, forwards)
                spread = math.atan2(sideways, math.hypot(forwards, inwards))
            flexion, spread = min(max(flexion, least), most), min(max(spread, -widest), widest)
            if is_thumb_root:
                ahead = mix(ahead, math.cos(spread), across, math.sin(spread))
            cos, sin = math.cos(flexion), math.sin(flexion)
            ahead, inward = mix(ahead, cos, inward, sin), mix(inward, cos, ahead, -sin)
            if not is_thumb_root:
                ahead = mix(ahead, math.cos(spread), across, math.sin(spread))
            end = mix(end, 1.0, ahead, lengths[digit, bone])
            store(fitted, child, end)
            angles[4 * digit + 1 + bone] = flexion
            if bone == 0:
                angles[4 * digit] = sign * spread


@subroutine
def _store_pose(origin: Vector, x: Vector, y: Vector, z: Vector, pose: F64) -> None:
    """Write the position, and the quaternion (x, y, z, w) of the frame with these axes."""
    pose[0], pose[1], pose[2] = origin
    # Each row is the quaternion times four times one of its parts. The largest is the most exact.
    rows = (
        (y[2] - z[1], z[0] - x[2], x[1] - y[0], 1 + x[0] + y[1] + z[2]),
        (1 + x[0] - y[1] - z[2], x[1] + y[0], z[0] + x[2], y[2] - z[1]),
        (x[1] + y[0], 1 - x[0] + y[1] - z[2], y[2] + z[1], z[0] - x[2]),
        (z[0] + x[2], y[2] + z[1], 1 - x[0] - y[1] + z[2], x[1] - y[0]),
    )
    largest = 0.0
    for row in range(4):
        a, b, c, d = rows[row]
        length = math.sqrt(a * a + b * b + c * c + d * d)
        if length > largest:
            largest = length
            for part in range(4):
                pose[3 + part] = rows[row][part] / (length if d >= 0 else -length)
