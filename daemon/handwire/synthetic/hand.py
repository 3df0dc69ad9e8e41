"""A procedural right hand, built in batches.

Hand space is in mm from the wrist: x towards the thumb, y along the fingers, z out of the palm.
Joints are in MediaPipe's order.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from handwire_kernels.arrays import F64

# Thumb, index, middle, ring and little finger of an average adult.
ROOTS_MM = np.array([[21, 21, 7], [25, 86, 0], [3, 89, -2], [-17, 83, 0], [-35, 73, 4]], float)
BONES_MM = np.array([[43, 32, 24], [42, 24, 19], [46, 28, 20], [43, 26, 20], [34, 19, 18]], float)
RADII_MM = np.array(
    [
        [17, 13, 10.5, 8.5],
        [12.5, 9.6, 8.3, 7.2],
        [12.5, 9.8, 8.4, 7.3],
        [12, 9.2, 8, 7],
        [11.5, 8.3, 7.3, 6.4],
    ]
)

# Degrees for each digit: spread towards the thumb side, then the bend of its three joints.
# The thumb's first bend lifts it out of the palm.
LOWER_LIMITS = np.array(
    [[-5, 0, -15, -25], [-8, -20, 0, -5], [-12, -20, 0, -5], [-20, -20, 0, -5], [-38, -20, 0, -5]]
)
UPPER_LIMITS = np.array(
    [[65, 55, 60, 80], [24, 90, 110, 80], [12, 90, 110, 80], [6, 90, 110, 80], [4, 90, 110, 80]]
)
# Bent fingers close in on the base of the thumb.
FINGER_BEND_DIRECTIONS = np.array([[-0.1, 0, 1], [0.03, 0, 1], [0.14, 0, 1], [0.28, 0, 1]])


@dataclass(frozen=True)
class Shape:
    roots_mm: F64  # (n, 5, 3)
    bones_mm: F64  # (n, 5, 3)
    radii_mm: F64  # (n, 5, 4)
    girth: F64  # (n,) of palm and wrist; 1 is average

    @classmethod
    def average(cls, count: int) -> Self:
        ones = np.ones((count, 1, 1))
        return cls(ROOTS_MM * ones, BONES_MM * ones, RADII_MM * ones, np.ones(count))

    @classmethod
    def varied(cls, sizes: F64, random: np.random.Generator) -> Self:
        """`sizes` is 1 for an average adult and about 0.7 for a child of six."""

        def about_one(spread: float, *shape: int) -> F64:
            return 1 + spread * random.uniform(-1, 1, (len(sizes), *shape))

        size = sizes[:, None, None]
        girth = size * 1.05 * about_one(0.17, 1, 1)
        return cls(
            ROOTS_MM * size * about_one(0.09, 1, 3) + random.normal(0, 1, (len(sizes), 5, 3)),
            BONES_MM * size * about_one(0.08, 1, 1) * about_one(0.05, 5, 3),
            RADII_MM * girth * about_one(0.08, 1, 4),
            girth.ravel(),
        )


def articulate(shape: Shape, angles_deg: F64) -> F64:
    """Return (n, 21, 3) joints for (n, 5, 4) angles, which are held to the joint limits."""
    angles = np.radians(np.clip(angles_deg, LOWER_LIMITS, UPPER_LIMITS))
    spread, lift = angles[..., 0], angles[:, 0, 1]
    along = np.stack([np.sin(spread), np.cos(spread), np.zeros_like(spread)], axis=-1)
    towards = np.empty_like(along)
    towards[:, 1:] = FINGER_BEND_DIRECTIONS
    # The thumb turns as it lifts, until it bends towards the fingers.
    along[:, 0] *= np.cos(lift)[:, None]
    along[:, 0, 2] = np.sin(lift)
    towards[:, 0] = np.stack([-np.ones_like(lift), 0.2 + 0.5 * lift, 0.55 - 0.5 * lift], axis=-1)
    towards -= along * (towards * along).sum(axis=-1, keepdims=True)
    towards /= np.linalg.norm(towards, axis=-1, keepdims=True)

    bends = angles[..., 1:].copy()
    bends[:, 0, 0] = 0
    turned = np.cumsum(bends, axis=-1)[..., None]
    directions = np.cos(turned) * along[:, :, None] + np.sin(turned) * towards[:, :, None]
    steps = np.concatenate([shape.roots_mm[:, :, None], directions * shape.bones_mm[..., None]], 2)
    digits = np.cumsum(steps, axis=2).reshape(-1, 20, 3)
    return np.concatenate([np.zeros((len(digits), 1, 3)), digits], axis=1)


def flesh(shape: Shape, joints: F64) -> F64:
    """Return (n, capsules, 2, 4) tapered capsules. Each end is a centre and a radius."""
    digits = np.concatenate([joints[:, 1:].reshape(-1, 5, 4, 3), shape.radii_mm[..., None]], -1)
    thumb, index, middle, ring, little = np.moveaxis(digits, 1, 0)

    def on_palm(x: float, y: float, z: float, radius: float) -> F64:
        width = shape.roots_mm[:, 1, 0] - shape.roots_mm[:, 4, 0]
        length = shape.roots_mm[:, 2, 1]
        scale = [width / 60, length / 89, shape.girth, shape.girth]
        return np.asarray(np.stack(scale, axis=-1) * (x, y, z, radius))

    def between(start: F64, end: F64, share: float, thinning: float = 1.0) -> F64:
        return (start + share * (end - start)) * (1, 1, 1, thinning)

    capsules = [
        (digits[:, digit, bone], digits[:, digit, bone + 1])
        for digit in range(5)
        for bone in range(3)
    ]
    fingers = [index, middle, ring, little]
    for finger, x in zip(fingers, (12, 3, -6, -14), strict=True):
        capsules.append((on_palm(x, 12, 0, 17), finger[:, 0]))
    for first, second in pairwise(fingers):
        knuckles = between(first[:, 0], second[:, 0], 0.5, 0.96)
        web = between(
            between(first[:, 0], first[:, 1], 0.35),
            between(second[:, 0], second[:, 1], 0.35),
            0.5,
            0.8,
        )
        capsules += [(on_palm(0, 25, 0, 16), knuckles), (knuckles, web)]
    capsules += [
        (on_palm(-19, 20, 7, 16), on_palm(-31, 58, 6, 13)),  # heel of the palm
        (on_palm(8, 20, 9, 16), between(thumb[:, 0], thumb[:, 1], 0.75)),  # ball of the thumb
        (between(thumb[:, 1], thumb[:, 2], 0.1, 0.7), on_palm(22, 68, 1, 10)),  # its web
        (between(thumb[:, 0], thumb[:, 1], 0.6, 0.9), on_palm(17, 52, 1, 13)),
    ]
    return np.stack([np.stack(ends, axis=1) for ends in capsules], axis=1)


def forearm(shape: Shape, elbow_mm: F64) -> F64:
    """Return (n, 2, 2, 4): two capsules side by side, since a wrist is wider than it is thick."""
    girth = shape.girth[:, None]
    capsules = []
    for x in (-1, 1):
        wrist = girth * (10 * x, 0, 0, 19)
        elbow = girth * (4 * x, 0, 0, 39)
        elbow[:, :3] += elbow_mm
        capsules.append(np.stack([wrist, elbow], axis=1))
    return np.stack(capsules, axis=1)


def placed(points: F64, rotation: F64, wrist_mm: F64) -> F64:
    """Move joints or capsules from hand space to camera space; radii stay."""
    flat = points.reshape(len(points), -1, points.shape[-1]).copy()
    flat[..., :3] = flat[..., :3] @ rotation.transpose(0, 2, 1) + wrist_mm[:, None]
    return flat.reshape(points.shape)


def orientation(fingers: F64, palm: F64) -> F64:
    """Return (n, 3, 3) rotations that point y along `fingers`, and z as near `palm` as can be."""
    y = fingers / np.linalg.norm(fingers, axis=-1, keepdims=True)
    x = cross(y, palm)
    x /= np.linalg.norm(x, axis=-1, keepdims=True)
    return np.stack([x, y, cross(x, y)], axis=-1)


def cross(a: F64, b: F64) -> F64:
    """Return the cross product. NumPy's own takes five times as long on a few vectors."""
    after, last = (1, 2, 0), (2, 0, 1)
    return np.asarray(a.take(after, -1) * b.take(last, -1) - a.take(last, -1) * b.take(after, -1))
