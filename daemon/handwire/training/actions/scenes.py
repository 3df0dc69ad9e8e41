"""Makes varied pictures of a grip from the few rooms, objects and people that have labels.

Touching and free hands are cut out alike, so that the traces of it say nothing of the label.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from handwire.estimators.actions.contact import PIXELS, grip_crop
from handwire.estimators.joints.crops import Crop
from handwire.training.joints.augmentation import degraded
from handwire.training.joints.clutter import clutter
from handwire_kernels.arrays import F32, F64, U8, Array
from handwire_kernels.crop_layout import BLACK_BORDER

# The share of pictures that get each change.
CUT_OUT = 0.22
CUT_BY_EDGE = 0.15
GIVEN_OBJECT = 0.25  # of the free hands that are cut out
SIZE = (PIXELS, PIXELS)
GRID = np.dstack(np.meshgrid(*[np.arange(PIXELS, dtype=np.float32)] * 2))
NO_HANDS = np.zeros((0, 21, 2))  # so that `degraded` lays no object over one


@dataclass(frozen=True)
class Grip:
    bgr: U8  # a square around the upright hand
    keypoints: F64  # (21, 2) in that square
    cover: U8  # 255 on the hand and its forearm
    is_contact: bool


class Scenes:
    def __init__(self, pictures: Sequence[U8]) -> None:
        """The corners of `pictures` become backgrounds, and the surfaces of objects."""
        self._pictures = pictures
        self._clutter = [each.bgr for each in clutter(60)]

    def varied(self, grip: Grip, random: np.random.Generator) -> tuple[U8, bool]:
        """Return a picture for the network, and whether the hand touches something in it."""
        crop = _shaken(grip_crop(grip.keypoints), random)
        picture, is_contact = crop.cut(grip.bgr, PIXELS, BLACK_BORDER), grip.is_contact
        if random.random() < CUT_OUT:
            cover = crop.cut(grip.cover, PIXELS, BLACK_BORDER)
            weights = np.asarray(cv2.blur(cover, (2, 2)) / 255, np.float32)
            behind = self._surface(random)
            # A hand that held something keeps its grasp, and is given a new object.
            if is_contact := is_contact or random.random() < GIVEN_OBJECT:
                points = crop.from_source(np.pad(grip.keypoints, ((0, 0), (0, 1))))[:, :2]
                behind, weights = self._holding(behind, weights, (points + 0.5) * PIXELS, random)
            picture = _mixed(picture, behind, weights)
        picture = degraded(picture, NO_HANDS, picture, random)
        if random.random() < CUT_BY_EDGE:
            angle = random.normal(np.pi / 2, 1)
            beyond = (GRID - PIXELS / 2) @ (np.cos(angle), np.sin(angle))
            picture[beyond > random.uniform(0.12, 0.5) * PIXELS] = 0
        return picture, is_contact

    def _surface(self, random: np.random.Generator) -> U8:
        """Return an enlarged corner of another picture, which the hand there does not reach."""
        pictures = self._clutter if random.random() < 0.2 else self._pictures
        scene = pictures[int(random.integers(len(pictures)))]
        side = int(len(scene) * random.uniform(0.06, 0.36))
        corner = scene[:, :: random.choice([-1, 1])][:side, :side]
        surface = cv2.resize(np.rot90(corner, int(random.integers(4))), SIZE)
        if random.random() < 0.35:  # a plain table or wall
            plain = np.full_like(
                surface, random.uniform(40, 240) + random.normal(0, 10, 3).clip(-15, 15)
            )
            surface = cv2.addWeighted(surface, 0.2, plain, 0.8, 0)
        return np.asarray(surface, np.uint8)

    def _holding(
        self, rest: U8, cover: F32, points: F64, random: np.random.Generator
    ) -> tuple[U8, F32]:
        """Put an object between thumb and fingers. It may hide the fingers, but not the thumb."""
        between = (points[4] + points[[8, 8, 12]].mean(axis=0)) / 2
        away = between - points[[0, 5, 9]].mean(axis=0)
        angle = np.arctan2(away[1], away[0]) + random.normal(0, 0.7)
        length, width = PIXELS * np.exp(random.uniform(np.log((0.25, 0.06)), np.log((1.4, 1.2))))
        centre = between + random.uniform(0.1, 0.4) * length * np.array(
            [np.cos(angle), np.sin(angle)]
        )
        rest, shape = self._with_object(rest, centre, (length, width), angle, random)
        if random.random() < 0.4:
            hidden = np.zeros(SIZE, np.float32)
            for tip in (8, 12, 16, 20)[random.integers(2) :]:
                cv2.circle(hidden, points[tip].astype(int).tolist(), PIXELS // 10, (1,), -1)
            cv2.polylines(hidden, [points[2:5].astype(np.int32)], False, (0,), PIXELS // 8)
            cover = cover * (1 - hidden * shape)
        return rest, cover

    def _with_object(
        self,
        rest: U8,
        centre: F64,
        sides: tuple[float, ...],
        angle: float,
        random: np.random.Generator,
    ) -> tuple[U8, F32]:
        """Draw a shaded box, cylinder or lump. Return the picture, and the object's cover."""
        cos, sin = np.cos(angle), np.sin(angle)
        axes = np.array([[cos, -sin], [sin, cos]]) * 2 / sides
        local = (GRID - centre.astype(np.float32)) @ axes.astype(np.float32)
        folds: Array = np.ones(1)
        if random.random() < 0.4:  # cloth or food
            creases = random.uniform(0.6, 1, (*random.integers(3, 14, 2), 1)).astype(np.float32)
            folds = cv2.resize(creases, SIZE)
            local += cv2.resize(random.normal(0, 0.25, (5, 5, 2)).astype(np.float32), SIZE)
        along, across = np.abs(local).transpose(2, 0, 1)
        radii = (
            cv2.magnitude(along, across) if random.random() < 0.45 else np.maximum(along, across)
        )
        shape = np.clip((1 - radii) * np.float32(min(sides) / 2), 0, 1)
        texture = random.uniform(0.1, 1)
        colour = random.uniform(10, 250, 3 if random.random() < 0.6 else 1).astype(np.float32)
        paint = np.float32(texture) * self._surface(random) + (1 - texture) * colour
        light = folds * (1 - random.uniform(0, 0.5) * np.minimum(radii, 1) ** 3)
        return _mixed((paint * light[..., None]).astype(np.uint8), rest, shape), shape


def _shaken(crop: Crop, random: np.random.Generator) -> Crop:
    x, y, zoom, angle = random.normal(0, (0.05 * crop.size, 0.05 * crop.size, 0.16, 0.35))
    size, is_mirrored = crop.size * np.exp(zoom), random.random() < 0.5
    return Crop(crop.x + x, crop.y + y, size, crop.angle + angle, is_mirrored)


def _mixed(front: Array, back: Array, cover: Array) -> U8:
    weights = cover.astype(np.float32)
    return np.asarray(cv2.blendLinear(front, back, weights, 1 - weights), np.uint8)
