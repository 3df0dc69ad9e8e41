"""Changes that make a training picture harder: other skin, gloves, things, light and cameras."""

import math
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from handwire_kernels.arrays import F64, U8, Array
from handwire_kernels.jit import jit

LEVELS = np.linspace(0, 1, 256)[:, None]
WOOD_BGR = np.array([0.3, 0.45, 0.65])
SKIN_BGR = np.array([0.7, 0.88, 1.28])
GREY_BGR = np.array([0.114, 0.587, 0.299])
DARK_SKIN = 0.25  # the share of people who are given it, as the footage has few
TEXTURE_SIDE = 384
TEXTURES = 96
FRACTION_BITS = 4


@jit
def blend(image: U8, other: U8, cover: U8) -> None:
    """Lay the first channels of `other` over the image, as far as `cover` says (0 to 255)."""
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            share = np.int32(cover[y, x])
            if share:
                for channel in range(image.shape[2]):
                    mixed = image[y, x, channel] * (255 - share) + other[y, x, channel] * share
                    image[y, x, channel] = (mixed + 127) // 255


@jit
def paint(image: U8, shades: U8, palette: U8, cover: U8) -> None:
    """Lay the colour `palette[shade]` over each pixel, as far as `cover` says (0 to 255)."""
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            share = np.int32(cover[y, x])
            if share:
                for channel in range(3):
                    colour = palette[shades[y, x], channel]
                    mixed = image[y, x, channel] * (255 - share) + colour * share
                    image[y, x, channel] = (mixed + 127) // 255


@jit
def erase(plane: U8, cover: U8) -> None:
    """Fade a plane to 0, as far as `cover` says (0 to 255)."""
    for y in range(plane.shape[0]):
        for x in range(plane.shape[1]):
            plane[y, x] = np.int32(plane[y, x]) * (255 - np.int32(cover[y, x])) // 255


def as_bytes(values: Array) -> U8:
    """Convert values from 0 to 1."""
    return np.asarray(np.minimum(np.maximum(255 * values + 0.5, 0), 255), np.uint8)


def any_colour(random: Generator) -> F64:
    """Return the colour of a glove, a sleeve or a thing. Black, white and grey are common."""
    kind = random.random()
    if kind < 0.4:
        level = random.choice([0.1, 0.2, 0.5, 0.85]) * random.uniform(0.7, 1.15)
        return np.asarray(level * np.exp(random.normal(0, 0.05, 3)))
    return np.asarray(random.uniform(0.05, 1, 3) * random.uniform(0.45, 1))


def cloth_colour(random: Generator) -> F64:
    """Return the colour of a sleeve. A brown one would teach that dark forearms are sleeves."""
    blue, green, red = colour = any_colour(random)
    is_brown = 0.45 * red < green < 0.92 * red and blue < 1.15 * green
    return colour[::-1] if is_brown else colour


def skin_like_colour(random: Generator) -> F64:
    return np.asarray(WOOD_BGR ** random.uniform(0.6, 1.4) * random.uniform(0.4, 1.45))


def palette_of(colour: F64, contrast: float, middle: float = 0.5) -> U8:
    """Return a colour for each shade, in which the shade `middle` gets `colour` itself."""
    return as_bytes(colour * (1 + contrast * (LEVELS / max(middle, 0.04) - 1)))


def recolour(image: U8, cover: U8, colour: F64, random: Generator) -> None:
    """Give what is covered one colour and keep its shading, as a glove would."""
    shades = np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), np.uint8)
    middle = cv2.mean(shades, cover)[0] / 255
    if random.random() < 0.4:  # a glove hides nails and creases
        shades = np.asarray(cv2.blur(shades, (3, 3)), np.uint8)
    paint(image, shades, palette_of(colour, random.uniform(0.35, 1.15), middle), cover)


def tinted(image: U8, gains: F64) -> U8:
    return np.asarray(cv2.transform(image, np.diag(gains)), np.uint8)


def dark_skin_gains(random: Generator) -> F64:
    return np.asarray(random.uniform(0.42, 0.75) * SKIN_BGR ** random.uniform(0, 0.45))


def skin_gains(random: Generator) -> F64:
    """Return gains that turn one person's skin into another's."""
    if random.random() < DARK_SKIN:
        return dark_skin_gains(random)
    return np.asarray(np.exp(random.normal(-0.03, 0.28) + random.normal(0, 0.05, 3)))


def skin_in_light_of(bgr: U8, random: Generator) -> F64:
    """Return a mean colour of skin for this picture. One that clashed would give a paste away."""
    around = np.array(cv2.mean(bgr)[:3]) + 12
    light = (around / around.mean()) ** random.uniform(0, 0.5)
    level = math.sqrt(110 * around.mean()) * math.exp(random.normal(-0.12, 0.36))
    colour = level * light * SKIN_BGR ** random.uniform(0.4, 1.4)
    if random.random() < DARK_SKIN:
        colour *= dark_skin_gains(random)
    return np.asarray(colour * min(220 / colour.max(), 1) * np.exp(random.normal(0, 0.03, 3)))


@cache
def _textures() -> U8:
    """Return grey squares with a mean of 128: mottled, grained like wood, or woven."""
    random, size = np.random.default_rng(0), (TEXTURE_SIDE, TEXTURE_SIDE)

    def noise(rows: int, columns: int) -> Array:
        coarse = random.normal(0, 1, (rows, columns)).astype(np.float32)
        return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)

    textures = []
    for index in range(TEXTURES):
        texture = sum(noise(n, n) * random.uniform(0, 0.6) / n**0.5 for n in (5, 12, 32, 96))
        if index % 3 == 1:
            texture += noise(int(random.integers(30, 200)), 5) * random.uniform(0.04, 0.2)
        if index % 6 == 2:
            waves = np.arange(TEXTURE_SIDE) * random.uniform(0.2, 1.2) + 2 * noise(6, 6)
            texture += np.sign(np.sin(waves)) * random.uniform(0.05, 0.4)
        turn = cv2.getRotationMatrix2D((TEXTURE_SIDE / 2,) * 2, random.uniform(0, 180), 1.0)
        plain = as_bytes(0.5 + 0.5 * np.asarray(texture))
        textures.append(cv2.warpAffine(plain, turn, size, borderMode=cv2.BORDER_REFLECT))
    return np.array(textures, np.uint8)


def _window(image: U8, shape: tuple[int, ...], random: Generator) -> U8:
    top = int(random.random() * (image.shape[0] - shape[0]))
    left = int(random.random() * (image.shape[1] - shape[1]))
    return image[top : top + shape[0], left : left + shape[1]]


def any_texture(shape: tuple[int, ...], random: Generator) -> U8:
    return _window(_textures()[int(random.random() * TEXTURES)], shape, random)


def filled(shape: tuple[int, ...], border: F64) -> U8:
    """Return the cover of a polygon, with soft edges."""
    cover = np.zeros(shape[:2], np.uint8)
    fixed = (border * (1 << FRACTION_BITS)).astype(np.int32)
    cv2.fillPoly(cover, [fixed], (255,), cv2.LINE_AA, FRACTION_BITS)
    return cover


def thing_border(length: float, random: Generator) -> F64:
    """Return the border of a board, a bowl, a tool or a rag, centred on the origin."""
    turns = np.linspace(0, 2 * math.pi, 24, endpoint=False)
    circle = np.column_stack([np.cos(turns), np.sin(turns)])
    kind = random.random()
    if kind < 0.45:
        circle = np.sign(circle) * np.abs(circle) ** 0.2
    elif kind < 0.65:
        circle *= 1 + 0.25 * np.sin(turns[:, None] * (2, 3) + random.uniform(0, 6, 2))
    breadth, angle = length * random.uniform(0.3, 1) ** 2, random.uniform(0, math.pi)
    return np.asarray(circle * (length / 2, breadth / 2) @ rotation(angle))


def rotation(angle: float) -> F64:
    """Return the matrix that turns column vectors clockwise in a picture."""
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin], [sin, cos]])


def paint_thing(image: U8, border: F64, random: Generator, skin_like: float = 0.4) -> U8:
    """Paint a textured thing, which has the colour of skin by this chance, and return its cover."""
    cover = filled(image.shape, border)
    colour = skin_like_colour(random) if random.random() < skin_like else any_colour(random)
    palette = palette_of(colour, random.uniform(0.2, 1.2))
    paint(image, any_texture(image.shape, random), palette, cover)
    return cover


@cache
def _sensor_noise() -> U8:
    random, shape = np.random.default_rng(0), (2 * TEXTURE_SIDE, 2 * TEXTURE_SIDE)
    return as_bytes(random.normal(0.5, 0.07, (*shape, 1)) + random.normal(0, 0.07, (*shape, 3)))


def photographed(bgr: U8, cover: U8, random: Generator, is_gentle: bool = False) -> U8:
    """Return the picture in other light and through another camera. `cover` marks the hands.

    A gentle change is slight, and never grey or dark.
    """
    image: Array = bgr
    kind, strength = random.random(), 1.0 if random.random() < 0.4 else 0.45
    if is_gentle:
        kind, strength = 1.0, 0.35
    if kind < 0.22:
        weights = GREY_BGR if kind < 0.11 else np.array([0.05, 0.15, 0.8])
        image = cv2.transform(image, np.tile(weights, (3, 1)))
        if kind > 0.17:  # an infrared lamp beside the lens lights what is near
            lit = tinted(np.asarray(image, np.uint8), np.full(3, random.uniform(1, 1.7)))
            image = tinted(np.asarray(image, np.uint8), np.full(3, random.uniform(0.5, 1)))
            blend(image, lit, np.asarray(cv2.blur(cover, (5, 5)), np.uint8))
        cast = np.zeros(3)
    else:
        saturation = math.exp(random.normal(-0.05, 0.4 * strength))
        image = cv2.transform(image, saturation * np.eye(3) + (1 - saturation) * GREY_BGR)
        cast = random.normal(0, 0.24) * np.array([-1.2, 0, 0.7]) + random.normal(0, 0.1, 3)
    if random.random() < 0.4:  # uneven light
        field = as_bytes(0.5 * np.exp(random.normal(0, 0.25, (3, 4, 1))).repeat(3, 2))
        image = cv2.multiply(image, cv2.resize(field, bgr.shape[1::-1]), scale=1 / 128)
    is_dark = kind > 0.22 and not is_gentle and random.random() < 0.13
    level = max(float(image[::12, ::12].mean()) / 255, 0.02)
    gain = math.exp(random.normal(0.05, 0.4 * strength)) * (0.3 if is_dark else 1)
    gain = min(max(gain, 0.065 / level), 0.8 / level)
    gamma, haze = math.exp(random.normal(-0.05, 0.3 * strength)), random.uniform(0, 0.35) ** 2
    curve = haze * strength * gain + (1 - haze * strength) * (gain * LEVELS) ** gamma
    image = cv2.LUT(image, as_bytes(curve * np.exp(strength * cast))[:, None])
    if (softness := random.uniform(-0.7, 1)) > 0.3 or softness < -0.3:
        window = (3, 3) if random.random() < 0.75 else ((5, 1), (1, 5))[random.integers(2)]
        image = cv2.addWeighted(image, 1 - softness, cv2.blur(image, window), softness, 0)
    if is_dark or random.random() < 0.4:
        amount = random.uniform(0.15, 0.65) ** 2
        noise = _window(_sensor_noise(), bgr.shape, random)
        image = cv2.addWeighted(image, 1, noise, amount, -128 * amount)
    return np.asarray(image, np.uint8)
