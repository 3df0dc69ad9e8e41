"""Makes a picture of hands harder than the one that the teachers labelled."""

from functools import cache

import cv2
import numpy as np

from handwire.estimators.joints.crops import crop_around, extent
from handwire.training.joints.examples import Example
from handwire_kernels.arrays import F64, U8, Array

LEVELS = np.linspace(0, 1, 256)[:, None]
PALM_AND_KNUCKLES = [0, 1, 2, 5, 6, 9, 10, 13, 14, 17]
NOISE_SIDE = 512


def degraded(picture: U8, hands: F64, clutter: U8, random: np.random.Generator) -> U8:
    """Return the picture with gloves, held things, poor light and a poor camera, each by chance.

    `hands` is (n, 21, 2 or 3) in its pixels. Things are cut from `clutter`, any other picture.
    """
    image: Array = picture.copy()
    for points in hands[..., :2]:
        if random.random() < 0.12:
            image = _gloved(image, points, random)
        if random.random() < 0.2:
            _occlude(image, points, clutter, random)
    if random.random() < 0.85:
        image = _relit(image, random)
    if random.random() < 0.4:
        image = _blurred(image, extent(hands[0]) if len(hands) else len(image) / 3, random)
    if random.random() < 0.35:
        top, left = random.integers(0, NOISE_SIDE - len(image), 2)
        noise = _noise()[top : top + len(image), left : left + len(image)]
        strength = random.uniform(0.05, 0.35)
        image = cv2.addWeighted(image, 1, noise, strength, -128 * strength)
    if random.random() < 0.12:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(20, 70))]
        image = np.asarray(cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_COLOR))
    return image


def paired(example: Example, hand: int, random: np.random.Generator) -> Example:
    """Return a picture of that hand and its mirror image, side by side as if pressed together.

    The teachers label few hands that touch. The first of the two is the given one.
    """
    points = example.points[hand]
    angle = crop_around(points).angle + random.normal(0, 0.25) + np.pi * random.integers(2)
    normal = np.array([np.cos(angle), np.sin(angle)])
    offset = np.quantile(points[:, :2] @ normal, 0.9) + random.uniform(0.02, 0.16) * extent(points)
    reflection = np.column_stack([np.eye(2) - 2 * np.outer(normal, normal), 2 * offset * normal])
    height, width = example.bgr.shape[:2]
    image = cv2.warpAffine(
        example.bgr, reflection, (width, height), borderMode=cv2.BORDER_REPLICATE
    )
    is_kept = np.arange(width) * normal[0] < offset - np.arange(height)[:, None] * normal[1]
    cv2.copyTo(example.bgr, is_kept.view(np.uint8), image)
    twin, twin_shape = points.copy(), example.shapes_m[hand].copy()
    twin[:, :2] = points[:, :2] @ reflection[:, :2] + reflection[:, 2]
    twin_shape[:, :2] = twin_shape[:, :2] @ reflection[:, :2]
    middle = twin[:, :2].mean(axis=0)
    count = 2 if ((middle > 0) & (middle < (width, height))).all() else 1
    return Example(
        np.asarray(image, np.uint8),
        np.stack([points, twin])[:count],
        np.stack([example.shapes_m[hand], twin_shape])[:count],
        np.abs(example.is_left[hand] - np.arange(count)),
        example.doubt[[hand] * count],
        is_complete=example.is_complete and len(example.points) == 1,
    )


@cache
def _noise() -> U8:
    random = np.random.default_rng(0)
    shape = (NOISE_SIDE, NOISE_SIDE)
    noise = random.normal(128, 22, (*shape, 1)) + random.normal(0, 12, (*shape, 3))
    return np.asarray(noise.clip(0, 255), np.uint8)


def _gloved(image: Array, points: F64, random: np.random.Generator) -> Array:
    """Recolour what is near the hand and has its colour, keeping the shading."""
    near = np.zeros(image.shape[:2], np.uint8)
    outline = cv2.convexHull(points.astype(np.int32))
    cv2.fillConvexPoly(near, outline, 1)
    cv2.polylines(near, [outline], True, 1, max(int(0.28 * extent(points)), 1))
    where = np.nonzero(near)
    if not len(where[0]):
        return image
    columns, rows = points[PALM_AND_KNUCKLES].clip(0, len(image) - 1).astype(int).T
    skin = np.log(np.median(image[rows, columns], axis=0) + 8).astype(np.float32)
    pixels = image[where].astype(np.float32)
    ratios = np.log(pixels + 8) - skin
    shade = ratios @ np.full(3, 1 / 3, np.float32)
    tint = np.abs(ratios - shade[:, None]) @ np.ones(3, np.float32)
    cover = ((0.36 - tint - 0.12 * np.abs(shade)) / 0.12).clip(0, 1)[:, None]
    colour = random.uniform(20, 235, 3 if random.random() < 0.65 else 1)
    glove = (np.exp(shade * random.uniform(0.5, 1.1))[:, None] * colour).clip(0, 255)
    image[where] = pixels + cover * (glove - pixels)
    return image


def _occlude(image: Array, points: F64, clutter: U8, random: np.random.Generator) -> None:
    """Cover part of the hand with a bar or a disc."""
    size = extent(points)
    centre = points[random.integers(3, 21)] + random.normal(0, 0.12 * size, 2)
    sides = size * random.uniform((0.08, 0.25), (0.4, 1.0))
    box = (tuple(centre), tuple(sides), random.uniform(0, 180))
    cover = np.zeros(image.shape[:2], np.uint8)
    if random.random() < 0.5:
        cv2.ellipse(cover, box, (1,), -1)
    else:
        cv2.fillConvexPoly(cover, cv2.boxPoints(box).astype(np.int32), 1)
    top, left = random.integers(0, np.maximum(np.array(clutter.shape[:2]) - 64, 1))
    thing = cv2.resize(clutter[top : top + 64, left : left + 64], image.shape[1::-1])
    cv2.copyTo(np.ascontiguousarray(thing[..., random.permutation(3)]), cover, image)


def _relit(image: Array, random: np.random.Generator) -> Array:
    strength = 1.0 if random.random() < 0.45 else 0.35
    if random.random() < 0.5:
        saturation = 0 if random.random() < 0.1 else np.exp(random.normal(0, 0.45 * strength))
        image = cv2.transform(image, saturation * np.eye(3) + (1 - saturation) / 3)
    warmth = random.normal(0.08, 0.3) * np.array([-1.3, 0, 0.6])
    gains = np.exp(strength * (warmth + random.normal(0, 0.1, 3) + random.normal(-0.08, 0.35)))
    gains /= max(gains.mean() * image[::16, ::16].mean() / 200, 1)  # never burnt out entirely
    gamma = np.exp(strength * random.normal(-0.05, 0.3))
    haze = strength * random.uniform(0, 0.5) ** 2
    table = 255 * (gains * (haze + (1 - haze) * LEVELS**gamma)).clip(0, 1)
    return cv2.LUT(image, table.astype(np.uint8)[:, None])


def _blurred(image: Array, hand_pixels: float, random: np.random.Generator) -> Array:
    """Lower the resolution, or smear the picture as a moving hand does."""
    if random.random() < 0.45:
        scale = float(np.clip(random.uniform(24, 90) / hand_pixels, 0.15, 1))
        return cv2.resize(cv2.resize(image, None, fx=scale, fy=scale), image.shape[1::-1])
    reach = int(np.clip(hand_pixels * 0.012 * 10 ** random.random(), 1, 14))
    streak = np.zeros((2 * reach + 1,) * 2, np.float32)
    angle = random.uniform(0, np.pi)
    x, y = round(reach * np.cos(angle)), round(reach * np.sin(angle))
    cv2.line(streak, (reach - x, reach - y), (reach + x, reach + y), 1)
    return cv2.filter2D(image, -1, streak / streak.sum())
