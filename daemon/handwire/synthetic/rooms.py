"""Random depth scenes for training and tests: hands among people, desks and clutter."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from handwire.support.camera import to_pixels
from handwire.synthetic.hand import cross, orientation, placed
from handwire.synthetic.posing import PosedHand, random_hands, unit
from handwire.synthetic.render import FAR_MM, draw_capsules, draw_panels
from handwire.synthetic.sensor import sense, sense_by_stereo
from handwire_kernels.arrays import F32, F64, U8, U16, Bool
from handwire_kernels.pose_layout import Camera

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
class Room:
    hands: list[PosedHand]
    clutter: F64  # capsules
    panels: F64

    def render(
        self, camera: Camera, size: tuple[int, int], random: np.random.Generator
    ) -> tuple[U16, U8]:
        """Return depth as a random camera would read it, and labels."""
        depth_mm, labels = self.draw(camera, size)
        distance_mm = self.hands[0].joints_mm[0, 2] if self.hands else 600.0
        is_at_desk = bool(self.hands) and self.hands[0].up is not None
        is_stereo = random.random() < (0.65 if is_at_desk else 0.2)
        sensor = sense_by_stereo if is_stereo else sense
        return sensor(depth_mm, labels, distance_mm, camera[0], random), labels

    def draw(self, camera: Camera, size: tuple[int, int]) -> tuple[F32, U8]:
        """Return exact depth, and labels."""
        depth_mm = np.full(size[::-1], FAR_MM, np.float32)
        labels = np.zeros(size[::-1], np.uint8)
        for label, hand in enumerate(self.hands, start=1):
            draw_capsules(hand.capsules, label, camera, depth_mm, labels)
            draw_capsules(hand.arm, BODY, camera, depth_mm, labels)
            draw_capsules(hand.held.capsules, 0, camera, depth_mm, labels)
            if len(hand.held.boxes):
                draw_panels(_faces(hand.held.boxes), camera, depth_mm, labels)
        draw_capsules(self.clutter, 0, camera, depth_mm, labels)
        draw_panels(self.panels, camera, depth_mm, labels)
        return depth_mm, labels


def shows(hand: PosedHand, cover: Bool, camera: Camera) -> bool:
    """Tell whether the hand covers enough pixels to be recognised."""
    pixel_mm = hand.joints_mm[:, 2].mean() / camera[0] / hand.size
    return bool(np.count_nonzero(cover) * pixel_mm**2 > MIN_VISIBLE_MM2)


def cut_off(
    images: tuple[U16, U8], hand: PosedHand, camera: Camera, random: np.random.Generator
) -> None:
    """Blank the images beyond a line near the hand, as the edge of a frame would."""
    centre = hand.joints_mm.mean(axis=0)
    axis, sign = int(random.integers(2)), int(random.choice([-1, 1]))
    edge = centre + sign * random.uniform(-15, 110) * hand.size * np.eye(3)[axis]
    at = max(round(to_pixels(edge, camera)[axis]), 0)
    for image in images:
        image.swapaxes(0, 1 - axis)[slice(at, None) if sign > 0 else slice(at)] = 0


def random_rooms(count: int, random: np.random.Generator, spread: float = 0.4) -> Iterator[Room]:
    """Yield rooms with one or two hands. The first is within `spread` of the axis, as a slope."""
    firsts = random_hands(count, random, spread)
    for first, second in zip(firsts, random_hands(count, random, spread), strict=True):
        present = [first]
        if (company := random.random()) < 0.22:
            present.append(overlapping(first, second, random))
        elif company < 0.32:
            away = unit(random.normal(0, 1, 3) * (1, 1, 0.5)) * random.uniform(150, 420)
            present.append(second.centred_at(first.joints_mm.mean(axis=0) + away))
        yield Room(present, *_surroundings(first, random))


def overlapping_pairs(
    camera: Camera, size: tuple[int, int], random: np.random.Generator
) -> Iterator[Room]:
    """Yield rooms without end in which one person's hands overlap, and half of each shows."""
    while True:
        hands = sorted(random_hands(400, random, spread=0.15), key=lambda hand: hand.size)
        for row in random.permutation(len(hands) - 1):
            first, second = hands[row : row + 2]
            if first.is_left == second.is_left:
                continue
            pair = [first, overlapping(first, second, random)]
            if _pass_through(*pair):
                continue
            room = Room(pair, *_surroundings(first, random))
            bare = Room([], np.empty((0, 2, 4)), np.empty((0, 3, 3)))
            wholes = [replace(bare, hands=[hand]).draw(camera, size)[1] == 1 for hand in pair]
            labels = room.draw(camera, size)[1]
            if (wholes[0] & wholes[1]).any() and all(
                shows(hand, labels == n, camera) and np.mean(labels[wholes[n - 1]] == n) > 0.5
                for n, hand in enumerate(pair, start=1)
            ):
                yield room


def _pass_through(first: PosedHand, second: PosedHand) -> bool:
    def balls(hand: PosedHand) -> F64:
        starts, ends = np.concatenate([hand.capsules, hand.arm[:2]]).swapaxes(0, 1)
        return np.linspace(starts, ends, 6).reshape(-1, 4)

    one, other = balls(first)[:, None], balls(second)
    gaps_mm = np.linalg.norm(one[..., :3] - other[:, :3], axis=2) - one[..., 3] - other[:, 3]
    return bool(gaps_mm.min() < -5)  # flesh gives a little


def overlapping(first: PosedHand, second: PosedHand, random: np.random.Generator) -> PosedHand:
    """Return `second`, moved to lie partly in front of `first` or partly behind it."""
    centre, angle = first.joints_mm.mean(axis=0), random.uniform(0, 2 * np.pi)
    sideways = np.array([np.cos(angle), np.sin(angle), 0]) * random.uniform(55, 125)
    behind = unit(centre) * random.uniform(35, 100) * random.choice([-1, 1])
    return second.centred_at(centre + (sideways + behind) * (first.size + second.size) / 2)


def _surroundings(hand: PosedHand, random: np.random.Generator) -> tuple[F64, F64]:
    """Return capsules and panels that lie mostly behind the hand."""
    centre = hand.joints_mm.mean(axis=0)
    capsules, panels = [np.empty((0, 2, 4))], [np.empty((0, 3, 3))]
    if hand.up is not None:
        return _desk(hand, hand.up, random)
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
        normal = unit(random.normal((0, 0, 1), (0.6, 0.6, 0.1)))
        first = unit(cross(normal, random.normal(0, 1, 3)))
        gap_mm = 12 + 700 * random.random() ** 2.5
        reach = max(float((hand.joints_mm @ normal).max()), float(hand.arm[0, 0, :3] @ normal) + 15)
        middle = (
            centre + normal * (reach - centre @ normal + gap_mm) + first * random.normal(0, 200)
        )
        edges = np.stack([first, cross(normal, first)]) * random.uniform(200, 1200, (2, 1))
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
            half = unit(random.normal(0, 1, 3)) * random.uniform(0, 150)
            ends = [[*(place - half), radius], [*(place + half), radius * random.uniform(0.5, 1.2)]]
            capsules.append(np.array([ends]))
        else:
            axes = np.linalg.qr(random.normal(0, 1, (3, 3)))[0] * random.uniform(15, 130, (3, 1))
            panels.append(_faces(np.array([[place, *axes]])))
    return np.concatenate(capsules), np.concatenate(panels)


def _desk(hand: PosedHand, up: F64, random: np.random.Generator) -> tuple[F64, F64]:
    """Return a desk that the hand rests on or works above, and the things that stand on it."""
    balls = np.concatenate([hand.capsules, hand.arm[:2]]).reshape(-1, 4)
    gap_mm = random.uniform(-6, 2) if random.random() < 0.55 else random.exponential(50)
    if hand.is_pressed:  # flesh flattens, and infrared light sinks into skin
        balls, gap_mm = hand.capsules.reshape(-1, 4), random.uniform(-23, -9) * hand.size
    centre = hand.joints_mm.mean(axis=0)
    below = centre + up * ((balls[:, :3] @ up - balls[:, 3]).min() - gap_mm - centre @ up)

    def level_axes() -> F64:
        return orientation(up, random.normal(0, 1, 3)).T[[0, 2, 1]]

    level, halves_mm = level_axes()[:2], random.uniform(250, 900, (2, 1))
    middle = below + random.uniform(-0.8, 0.8, 2) @ (level * halves_mm)
    capsules, panels = [np.empty((0, 2, 4))], [np.array([[middle, *(level * halves_mm)]])]
    for _ in range(random.integers(0, 7)):
        axes, halves_mm = level_axes(), np.exp(random.uniform(np.log(8), np.log(70), (3, 1)))
        foot = below + axes[0] * (halves_mm[0] + random.uniform(70, 380))
        if random.random() < 0.6:
            panels.append(_faces(np.array([[foot + up * halves_mm[2], *(axes * halves_mm)]])))
        else:  # it stands or it lies
            radius, along = 0.6 * halves_mm[0, 0], axes[random.integers(3)] * 2.5 * halves_mm[1]
            capsules.append(np.array([[[*(foot + up * radius + to), radius] for to in (0, along)]]))
    return np.concatenate(capsules), np.concatenate(panels)


def _faces(boxes: F64) -> F64:
    """Return as panels the three faces of each box that can look towards the camera."""
    centres, edges = boxes[:, :1], boxes[:, 1:]
    edges = edges * -np.sign((edges * centres).sum(axis=2, keepdims=True))
    faces = np.stack([centres + edges, edges[:, [1, 2, 0]], edges[:, [2, 0, 1]]], axis=2)
    return faces.reshape(-1, 3, 3)
