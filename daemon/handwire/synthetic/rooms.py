"""Random depth scenes for training and tests: hands, arms, people, desks and clutter."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from handwire.synthetic.gestures import random_angles
from handwire.synthetic.hand import Shape, articulate, flesh, forearm, orientation, placed
from handwire.synthetic.render import FAR_MM, draw_capsules, draw_panels
from handwire.synthetic.sensor import sense
from handwire_kernels.arrays import F64, U8, U16, Bool
from handwire_kernels.pose_layout import Camera

HAND_SIZES = (0.6, 1.6)
HAND_DISTANCES_MM = (190, 1350)
MIN_VISIBLE_MM2 = 3500  # a quarter of an open hand
TURN_45 = np.array([[1, 1], [-1, 1]])
BODY = 3  # the label of arms; hands are 1 and 2, in the order of `Room.hands`

# From the neck: x to the person's side, y down, z backwards; then the radius.
PERSON_MM = np.array(
    [
        [[0, -165, 5, 82], [0, -95, -20, 58]],  # head
        [[0, -140, -72, 9], [0, -105, -88, 13]],  # nose
        [[0, -70, 15, 50], [0, 20, 20, 58]],  # neck
        [[-165, 50, 20, 58], [165, 50, 20, 58]],  # shoulders
        [[-65, 130, 10, 105], [-50, 520, 10, 110]],
        [[65, 130, 10, 105], [50, 520, 10, 110]],
        [[-185, 60, 20, 50], [-215, 330, 0, 42]],  # upper arms
        [[185, 60, 20, 50], [215, 330, 0, 42]],
    ],
    float,
)


@dataclass(frozen=True)
class PosedHand:
    joints_mm: F64  # (21, 3) in camera space
    capsules: F64
    arm: F64  # capsules from the wrist to the shoulder
    size: float
    is_left: bool
    faces_camera: bool  # its owner does; otherwise the owner wears the camera


@dataclass(frozen=True)
class Room:
    hands: list[PosedHand]
    clutter: F64  # capsules
    panels: F64

    def render(
        self, camera: Camera, size: tuple[int, int], random: np.random.Generator
    ) -> tuple[U16, U8]:
        """Depth as a camera would read it, and labels."""
        depth_mm = np.full(size[::-1], FAR_MM, np.float32)
        labels = np.zeros(size[::-1], np.uint8)
        for label, hand in enumerate(self.hands, start=1):
            draw_capsules(hand.capsules, label, camera, depth_mm, labels)
            draw_capsules(hand.arm, BODY, camera, depth_mm, labels)
        draw_capsules(self.clutter, 0, camera, depth_mm, labels)
        draw_panels(self.panels, camera, depth_mm, labels)
        distance_mm = self.hands[0].joints_mm[0, 2] if self.hands else 600.0
        return sense(depth_mm, labels, distance_mm / camera[0], random), labels


def shows(hand: PosedHand, cover: Bool, camera: Camera) -> bool:
    """Whether the pixels that the hand covers are enough to know it by."""
    pixel_mm = hand.joints_mm[:, 2].mean() / camera[0] / hand.size
    return bool(np.count_nonzero(cover) * pixel_mm**2 > MIN_VISIBLE_MM2)


def random_rooms(count: int, random: np.random.Generator, spread: float = 0.4) -> Iterator[Room]:
    """Each has one or two hands; the first is within `spread` of the axis, as a slope."""
    hands = _random_hands(2 * count, random, spread)
    for first, second in zip(hands[::2], hands[1::2], strict=True):
        present = [first]
        if random.random() < 0.25:
            away = _unit(random.normal(0, 1, 3) * (1, 1, 0.5)) * random.uniform(150, 420)
            present.append(
                _moved(second, first.joints_mm.mean(0) + away - second.joints_mm.mean(0))
            )
        yield Room(present, *_surroundings(first, random))


def _random_hands(count: int, random: np.random.Generator, spread: float) -> list[PosedHand]:
    sizes = random.triangular(HAND_SIZES[0], 0.95, HAND_SIZES[1], count)
    shape = Shape.varied(sizes, random)
    joints = articulate(shape, random_angles(shape, random))

    wrist_bend = np.clip(random.normal(0, (0.2, 0, 0.36), (count, 3)), -1.1, 1.1)
    elbow = _unit(np.sin(wrist_bend) - np.cos(wrist_bend[:, 2:]) * (0, 1, 0)) * 255 * sizes[:, None]
    bones = forearm(shape, elbow)
    bones[..., 3] *= random.uniform(0.85, 1.1, (count, 1, 2))
    # A sleeve; a bare arm hides a thin one inside it.
    cuff_mm = np.where(random.random(count) < 0.3, random.uniform(27, 40, count), 5) * sizes
    cuff = np.c_[elbow * random.uniform(0.1, 0.5, (count, 1)), cuff_mm]
    sleeve = np.stack([cuff, np.c_[elbow, 1.3 * cuff_mm]], axis=1)
    arms = np.concatenate([bones, sleeve[:, None]], axis=1)

    faces_camera = random.random(count) < 0.45
    away = np.where(
        faces_camera, random.normal(-0.15, 0.42, count), random.normal(0.5, 0.35, count)
    )
    heading = random.uniform(0, 2 * np.pi, count)
    fingers = np.c_[np.cos(away) * np.sin(heading), np.cos(away) * np.cos(heading), np.sin(away)]
    palm = random.normal(0, (1, 1, 1.2), (count, 3))
    sight = _unit(np.c_[random.uniform(-spread, spread, (count, 2)) * (1, 0.75), np.ones(count)])
    rotation = orientation(fingers + sight * np.sin(away)[:, None] * (1, 1, 0), palm)
    near, far = np.log(HAND_DISTANCES_MM)
    centre = sight * np.exp(random.triangular(near, np.log(450), far, (count, 1)))
    wrist = centre - np.einsum("nij,nj->ni", rotation, joints.mean(axis=1))
    capsules, arms = placed(flesh(shape, joints), rotation, wrist), placed(arms, rotation, wrist)
    joints = placed(joints, rotation, wrist)

    elbows = arms[:, 0, 1]
    backwards = np.where(faces_camera, 1.0, -1.0)[:, None] * (0, 0, 1.6)
    shoulders = elbows + np.c_[280 * _unit(random.normal(0, 1, (count, 3)) + backwards), 8 * sizes]
    arms = np.concatenate([arms, np.stack([elbows, shoulders], axis=1)[:, None]], axis=1)
    is_left = random.random(count) < 0.5
    for points in (joints, capsules, arms):
        points[is_left, ..., 0] *= -1
    return list(map(PosedHand, joints, capsules, arms, sizes, is_left, faces_camera))


def _moved(hand: PosedHand, by_mm: F64) -> PosedHand:
    shift = np.append(by_mm, 0)
    return replace(
        hand, joints_mm=hand.joints_mm + by_mm, capsules=hand.capsules + shift, arm=hand.arm + shift
    )


def _surroundings(hand: PosedHand, random: np.random.Generator) -> tuple[F64, F64]:
    """Capsules and panels that lie mostly behind the hand."""
    centre = hand.joints_mm.mean(axis=0)
    capsules, panels = [np.empty((0, 2, 4))], [np.empty((0, 3, 3))]
    if hand.faces_camera and random.random() < 0.85:
        lean = random.normal(0, 0.2) if random.random() < 0.7 else random.uniform(-np.pi, np.pi)
        down, back = (
            np.array([[np.sin(lean), np.cos(lean), 0]]),
            random.normal((0, 0, 1), 0.35, (1, 3)),
        )
        neck = centre + random.normal(0, 150, 3) * (1, 1, 0) + (0, 0, random.uniform(170, 520))
        person = PERSON_MM * random.uniform(0.75, 1.15) + random.normal(0, 4, PERSON_MM.shape) * (
            1,
            1,
            1,
            0.4,
        )
        capsules.append(placed(person[None], orientation(down, back), neck[None])[0])

    if random.random() < 0.7:  # a desk or a wall, sometimes right under the hand
        normal = _unit(random.normal((0, 0, 1), (0.6, 0.6, 0.1)))
        first = _unit(np.cross(normal, random.normal(0, 1, 3)))
        gap_mm = 12 + 700 * random.random() ** 2.5
        reach = max((hand.joints_mm @ normal).max(), hand.arm[0, 0, :3] @ normal + 15)
        middle = (
            centre + normal * (reach - centre @ normal + gap_mm) + first * random.normal(0, 200)
        )
        edges = np.stack([first, np.cross(normal, first)]) * random.uniform(200, 1200, (2, 1))
        panels.append(np.vstack([middle, edges])[None])

    things = random.integers(0, 9)
    places = np.c_[random.uniform(-0.7, 0.7, (things, 2)), np.ones(things)]
    places *= centre[2] + random.uniform(-100, 800, (things, 1))
    places = places[np.linalg.norm(places - centre, axis=1) > 200]
    for place in places:
        if (kind := random.random()) < 0.3:  # what is left of a surface that reads badly
            axes = np.linalg.qr(random.normal(0, 1, (3, 3)))[0][:2] * random.uniform(
                20, 110, (2, 1)
            )
            panels.append(np.array([[place, *axes], [place, *(0.65 * TURN_45 @ axes)]]))
        elif kind < 0.7:  # cups, bottles, balls and cables
            radius = np.exp(random.uniform(np.log(5), np.log(90)))
            half = _unit(random.normal(0, 1, 3)) * random.uniform(0, 150)
            ends = [[*(place - half), radius], [*(place + half), radius * random.uniform(0.5, 1.2)]]
            capsules.append(np.array([ends]))
        else:  # three faces of a box
            axes = np.linalg.qr(random.normal(0, 1, (3, 3)))[0] * random.uniform(15, 130, (3, 1))
            axes *= -np.sign(axes @ place)[:, None]
            panels.append(np.array([[place + axes[i], axes[i - 1], axes[i - 2]] for i in range(3)]))
    return np.concatenate(capsules), np.concatenate(panels)


def _unit(vectors: F64) -> F64:
    return np.asarray(vectors / np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True)))
