"""Random hands with their arms, in camera space: in the air or at a desk, bare or at work."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from handwire.synthetic.gestures import random_angles
from handwire.synthetic.grasps import Things, held_thing, working_angles
from handwire.synthetic.hand import Shape, articulate, cross, flesh, forearm, orientation, placed
from handwire_kernels.arrays import F64, Bool

HAND_SIZES = (0.6, 1.6)
HAND_DISTANCES_MM = (190, 1350)
AT_DESK = 0.38  # of all hands
PRESSED = 0.18  # of those: they lie flat, and stand out from the desk by little
FOREARM_MM, UPPER_ARM_MM = 255, 280
FOLDS = 3  # of a sleeve


@dataclass(frozen=True)
class PosedHand:
    joints_mm: F64  # (21, 3) in camera space
    capsules: F64
    arm: F64  # capsules: the forearm's two, then the sleeve's and the upper arm
    held: Things
    size: float
    is_left: bool
    faces_camera: bool  # its owner does; otherwise the owner wears the camera
    up: F64 | None  # out of the desk that it works at
    is_pressed: bool

    def centred_at(self, centre_mm: F64) -> Self:
        by_mm = centre_mm - self.joints_mm.mean(axis=0)
        shift = np.append(by_mm, 0)
        held = Things(self.held.capsules + shift, self.held.boxes + np.outer((1, 0, 0, 0), by_mm))
        joints, capsules, arm = self.joints_mm + by_mm, self.capsules + shift, self.arm + shift
        return replace(self, joints_mm=joints, capsules=capsules, arm=arm, held=held)


def random_hands(count: int, random: np.random.Generator, spread: float) -> list[PosedHand]:
    """Return hands that lie within `spread` of the camera's axis, as a slope."""
    any_size = random.triangular(HAND_SIZES[0], 1.3, HAND_SIZES[1], count)
    sizes = np.where(random.random(count) < 0.55, random.normal(1, 0.07, count), any_size)
    shape = Shape.varied(sizes, random)
    at_desk, faces_camera = random.random(count) < AT_DESK, random.random(count) < 0.4
    is_pressed = at_desk & (random.random(count) < PRESSED)
    joints, holds = _poses(shape, at_desk, is_pressed, random)

    sight = unit(np.c_[random.uniform(-spread, spread, (count, 2)) * (1, 0.75), np.ones(count)])
    rotation, elbows = _in_the_air(sight, faces_camera, random)
    ups, rotation[at_desk], elbows[at_desk] = _at_a_desk(sight, at_desk, is_pressed, random)
    near, far = np.log(HAND_DISTANCES_MM)
    usual = np.log(np.where(at_desk, 650, 430))
    centre = sight * np.exp(random.triangular(near, usual, far))[:, None]
    wrist = centre - np.einsum("nij,nj->ni", rotation, joints.mean(axis=1))

    arms = placed(_forearms(shape, elbows, sizes, random), rotation, wrist)
    to_body = np.where(
        at_desk[:, None], 1.5 * ups + sight, np.outer(2 * faces_camera - 1, (0, 0, 1.6))
    )
    upper = np.c_[UPPER_ARM_MM * unit(random.normal(0, 1, (count, 3)) + to_body), 8 * sizes]
    upper_arms = np.stack([arms[:, 0, 1], arms[:, 0, 1] + upper], axis=1)
    arms = np.concatenate([arms, upper_arms[:, None]], axis=1)

    # A left hand is a right one in a mirror.
    is_left = random.random(count) < 0.5
    for points in (rotation.transpose(0, 2, 1), wrist, arms, ups):
        points[is_left, ..., 0] *= -1
    capsules, in_camera = (placed(each, rotation, wrist) for each in (flesh(shape, joints), joints))
    return [
        PosedHand(
            in_camera[i],
            capsules[i],
            arms[i],
            _placed(held_thing(joints[i], random), rotation[i], wrist[i]) if holds[i] else Things(),
            sizes[i],
            is_left[i],
            faces_camera[i],
            ups[i] if at_desk[i] else None,
            is_pressed[i],
        )
        for i in range(count)
    ]


def _poses(
    shape: Shape, at_desk: Bool, is_pressed: Bool, random: np.random.Generator
) -> tuple[F64, Bool]:
    """Return joints in hand space, and which hands hold something."""
    count = len(at_desk)
    is_working = is_pressed | (random.random(count) < np.where(at_desk, 0.85, 0.2))
    is_flat = is_pressed | at_desk & (random.random(count) < 0.25)
    closure = np.where(is_flat, random.uniform(0, 0.12, count), random.uniform(0.1, 1, count))
    angles = np.where(
        is_working[:, None, None], working_angles(closure, random), random_angles(shape, random)
    )
    angles[is_pressed, :, 1:] *= 0.6
    return articulate(shape, angles), is_working & (closure > 0.25) & (random.random(count) < 0.65)


def _in_the_air(sight: F64, faces_camera: Bool, random: np.random.Generator) -> tuple[F64, F64]:
    """Return each hand's rotation, and the direction of its elbow in hand space."""
    count = len(sight)
    away = np.where(
        faces_camera, random.normal(-0.15, 0.42, count), random.normal(0.55, 0.33, count)
    )
    heading = random.uniform(0, 2 * np.pi, count)
    fingers = np.c_[np.cos(away) * np.sin(heading), np.cos(away) * np.cos(heading), np.sin(away)]
    # People mostly show their palms to others, and see the backs of their own hands.
    palm = random.normal(np.outer(0.4 - 0.8 * faces_camera, (0, 0, 1)), (1, 1, 1.2))
    bend = np.clip(random.normal((0, 0, -0.12), (0.2, 0, 0.36), (count, 3)), -1.1, 1.1)
    rotation = orientation(fingers + sight * np.sin(away)[:, None] * (1, 1, 0), palm)
    return rotation, unit(np.sin(bend) - np.cos(bend[:, 2:]) * (0, 1, 0))


def _at_a_desk(
    sight: F64, chosen: Bool, is_pressed: Bool, random: np.random.Generator
) -> tuple[F64, F64, F64]:
    """Return a desk's upward direction for every hand, and `_in_the_air`'s for the chosen ones."""
    count = len(sight)

    def square_to(directions: F64) -> F64:
        return unit(cross(directions, random.normal(0, 1, (count, 3))))

    tilt = np.arccos(random.uniform(0.3, 1, (count, 1)))
    up = np.sin(tilt) * square_to(sight) - np.cos(tilt) * sight
    ahead = square_to(up)
    inwards = cross(up, ahead)  # where a right hand's thumb is, with the palm down
    is_level = random.random((count, 1)) < 0.5
    roll = np.where(
        is_level, random.normal(0.1, 0.12, (count, 1)), random.normal(0.6, 0.6, (count, 1))
    )
    pitch = random.normal(0.05, np.where(is_level, 0.13, 0.33))
    roll[is_pressed], pitch[is_pressed] = random.normal(
        (0.02, -0.02), 0.035, (is_pressed.sum(), 2)
    ).T[..., None]
    rotation = orientation(ahead + pitch * up, np.sin(roll) * inwards - np.cos(roll) * up)
    rise = np.maximum(random.normal(0.25 - 0.5 * pitch, 0.25), 0.08)
    elbows = unit(rise * up - ahead + random.normal(0, 0.22, (count, 1)) * inwards)
    return up, rotation[chosen], np.einsum("nji,nj->ni", rotation, elbows)[chosen]


def _forearms(shape: Shape, directions: F64, sizes: F64, random: np.random.Generator) -> F64:
    """Return capsules in hand space. A bare arm hides a thin sleeve inside it."""
    count, elbows = len(sizes), directions * FOREARM_MM * sizes[:, None]
    bones = forearm(shape, elbows)
    bones[..., 3] *= random.uniform(0.85, 1.15, (count, 1, 2))
    cuff_mm = np.where(random.random(count) < 0.35, random.uniform(27, 40, count), 5) * sizes
    starts = random.uniform(0.1, 0.7, (count, 1))
    sleeve = np.stack([np.c_[elbows * starts, cuff_mm], np.c_[elbows, 1.3 * cuff_mm]], axis=1)
    shares = random.random((count, FOLDS, 1, 1))
    folds = sleeve[:, None, :1] * (1 - shares) + sleeve[:, None, 1:] * shares
    scatter = random.normal((0, 0, 0, -0.5), (0.45, 0.45, 0.45, 0.1), (count, FOLDS, 2, 4))
    folds = folds + scatter * cuff_mm[:, None, None, None]
    return np.concatenate([bones, sleeve[:, None], folds], axis=1)


def _placed(things: Things, rotation: F64, wrist_mm: F64) -> Things:
    capsules, boxes = things.capsules.copy(), things.boxes @ rotation.T
    capsules[..., :3] = capsules[..., :3] @ rotation.T + wrist_mm
    boxes[:, 0] += wrist_mm
    return Things(capsules, boxes)


def unit(vectors: F64) -> F64:
    return np.asarray(vectors / np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True)))
