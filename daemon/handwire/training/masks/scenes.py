"""Composes training scenes for the mask network, in about a millisecond each.

A scene is a wearer's frame seen anew, arms pasted on a background, or people who face the camera.
Places are measured in a frame of any shape whose area is 1, then squeezed to the input size.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from handwire.training.masks import effects
from handwire.training.masks.effects import any_colour, blend, erase, paint, rotation
from handwire.training.masks.materials import (
    ALONG_STEPS,
    HAND_PIXELS,
    LIMB_SIZE,
    SIZE,
    WRIST,
    Limb,
    Materials,
    Shot,
)
from handwire_kernels.arrays import F64, U8
from handwire_kernels.mask_layout import INPUT_HEIGHT, INPUT_WIDTH

SHAPE = (INPUT_HEIGHT, INPUT_WIDTH)
ASPECTS = [16 / 9] * 10 + [4 / 3] * 3 + [1.0] * 3 + [9 / 16] * 4 + [3 / 4, 2.2]
# How often each set is drawn on.
WORN = {"kitchen": 0.44, "hot3d": 0.48, "holoassist": 0.08}
FACING = {"hagrid": 0.5, "people": 0.25, "signing": 0.25}
SCENERY = {"kitchen": 0.33, "hot3d": 0.17, "holoassist": 0.08, "hagrid": 0.3, "cmu": 0.12}
ARMS = {"kitchen": 0.33, "hot3d": 0.33, "holoassist": 0.1, "hagrid": 0.1, "rendered": 0.14}
REAL_FRAMES, FACING_FRAMES = 0.5, 0.12  # of scenes; in the rest, arms are pasted
CLOSE_UPS = 0.52  # of pasted scenes: a narrow lens, with large hands cut off by the edge
CROSSED = 0.35  # of the other pasted scenes
FROM_THE_SIDE = 0.3  # of arms that are not crossed
HEAD_TURNED = 0.35  # of wide views: the body is off to one side, and so are both arms
GLOVES = 0.2
GENTLE = 0.3
HINTED = 0.15
NO_HINT = 128
NEIGHBOURS = np.ones((3, 3), np.uint8)
CIRCLE = np.array([rotation(turn)[0] for turn in np.linspace(0, math.tau, 32)])
BLACK = np.zeros((256, 3), np.uint8)  # a palette
HINT_BINS = [16, 48, 48]  # of 8-bit Y, Cr and Cb
LIMB_ALONG = np.repeat(
    (ALONG_STEPS * (1 + (np.arange(LIMB_SIZE[1]) - WRIST[1]) / HAND_PIXELS)).clip(0, 255)[:, None],
    LIMB_SIZE[0],
    axis=1,
).astype(np.uint8)


class _Look(NamedTuple):
    """What one person's limbs have in common."""

    skin: F64 | None  # their mean colour, or None to keep each limb's own
    gains: F64
    glove: F64 | None
    cloth: F64
    cuff: float  # where sleeves start, in hand lengths from the wrist


def compose(materials: Materials, random: Generator) -> tuple[U8, U8]:
    """Return the network's input, and the truth: left cover, right cover, and how far along."""
    scene, kind = _Scene(materials, random), random.random()
    if kind < REAL_FRAMES:
        scene.show_worn_frame()
    elif kind < REAL_FRAMES + FACING_FRAMES and materials.facing:
        scene.show_facing_people()
    else:
        scene.show_pasted_arms()
    cover = np.asarray(cv2.add(scene.left, scene.right), np.uint8)
    # Gloves in the dark cannot be seen, and a small network wastes itself on trying.
    is_gentle = scene.has_gloves or random.random() < GENTLE
    bgr = effects.photographed(scene.bgr, cover, random, is_gentle)
    inputs = np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2BGRA), np.uint8)
    is_hinted = random.random() < HINTED and cover.any()
    inputs[..., 3] = _hint(bgr, cover, random) if is_hinted else NO_HINT
    return inputs, np.asarray(cv2.merge([scene.left, scene.right, scene.along]), np.uint8)


def compose_elsewhere(materials: Materials, random: Generator) -> tuple[U8, U8]:
    """Return a picture of pasted arms, often with feet, in unchanged light; and its truth."""
    scene = _Scene(materials, random, is_for_one_user=True)
    scene.show_pasted_arms(legs=0.9, gloves=0)
    return scene.bgr, np.dstack([scene.left, scene.right, scene.along])


class _Scene:
    def __init__(
        self, materials: Materials, random: Generator, is_for_one_user: bool = False
    ) -> None:
        self._materials, self._random = materials, random
        # A user's scenes keep their skin, and add no forearm that their labels leave out.
        self._other_skins = 0.0 if is_for_one_user else 0.75
        self._hidden_arms = 1.0 if is_for_one_user else 0.3
        self._aspect = ASPECTS[random.integers(len(ASPECTS))]
        self._size = np.array([self._aspect, 1]) / math.sqrt(self._aspect)
        self._to_pixels = (INPUT_WIDTH, INPUT_HEIGHT) / self._size
        self.has_gloves = False
        self.bgr = np.zeros((*SHAPE, 3), np.uint8)
        self.left, self.right, self.along = np.zeros((3, *SHAPE), np.uint8)

    def show_worn_frame(self) -> None:
        random, shot = self._random, self._pick(self._materials.worn, WORN)
        assert shot.truth is not None
        zoom = 1 + 1.4 * random.random() ** 3
        # Mostly the bottom edge stays in view, since arms come from there.
        place = (
            0.5 + 0.5 * random.uniform(-1, 1) * random.random(),
            1 - 0.8 * random.random() ** 3,
        )
        view, is_mirrored = self._view(shot, zoom, random.normal(0, 0.13), place)
        self.bgr = _warped(shot.bgr, view, cv2.BORDER_REPLICATE)
        planes = cv2.split(_warped(shot.truth, view, cv2.BORDER_REPLICATE))
        first, second, self.along = (np.asarray(plane, np.uint8) for plane in planes)
        self.left, self.right = (second, first) if is_mirrored else (first, second)
        cover = np.asarray(cv2.add(first, second), np.uint8)
        if self._chance(0.55):
            hands, self.bgr = self.bgr, self._recoloured(self.bgr, 0.4)
            if self._chance(0.3):
                self._add_things(2)
            if self._chance(0.1):
                self._add_legs()
            blend(self.bgr, effects.tinted(hands, effects.skin_gains(random)), cover)
        self._shade_forearm(cover, self.along)
        if self._chance(GLOVES):
            self.has_gloves = True
            glove = cover * (self.along < self._glove_end())
            effects.recolour(self.bgr, glove, any_colour(random), random)
        if self._chance(0.1):
            sleeve = cv2.dilate(
                cover * (self.along > random.uniform(1, 1.8) * ALONG_STEPS), NEIGHBOURS
            )
            self._cover_with(np.asarray(sleeve, np.uint8), effects.cloth_colour(random))

    def show_facing_people(self) -> None:
        random, shot = self._random, self._pick(self._materials.facing, FACING)
        is_wide = shot.aspect > 1.2
        zoom = math.exp(random.uniform(0, 1.1) if is_wide else random.uniform(-0.9, 0.2))
        view, _ = self._view(
            shot, zoom, random.normal(0, 0.1), tuple(random.uniform(0.15, 0.85, 2))
        )
        self.bgr = _warped(shot.bgr, view, cv2.BORDER_REFLECT)
        if self._chance(0.4):
            self.bgr = effects.tinted(self.bgr, effects.skin_gains(random))
        if is_wide and zoom < 2.2 and self._chance(0.2):  # the wearer, talking to them
            self._add_wearer(is_close=self._chance(0.5))

    def show_pasted_arms(self, legs: float = 0.3, gloves: float = GLOVES) -> None:
        random, is_close = self._random, self._chance(CLOSE_UPS)
        self.bgr = self._scenery()
        if self._chance(0.4):  # a table, a floor or a wall
            border = effects.thing_border(random.uniform(1.2, 3), random) + self._anywhere()
            if self._chance(0.5):
                blend(self.bgr, self._scenery(), effects.filled(SHAPE, border * self._to_pixels))
            else:
                effects.paint_thing(self.bgr, border * self._to_pixels, random, skin_like=0.5)
        if self._chance(0.3):
            self._add_plain_table()
        self._add_things(int(random.integers(4)))
        if self._chance(0.25):
            self._add_things(8, longest=0.2)
        if self._chance(0.5 if is_close else 0.1):
            self._add_stranger()
        if not is_close and self._chance(legs):
            self._add_legs()
        if self._chance(0.82):
            self._add_wearer(is_close, gloves)
        if is_close and self._chance(0.7):  # an enlarged arm is soft, which would give it away
            self.bgr = np.asarray(cv2.GaussianBlur(self.bgr, (3, 3), 0), np.uint8)
        if not is_close and self._chance(0.12):
            self._add_fisheye_rim()

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _anywhere(self) -> F64:
        return np.asarray(self._random.random(2) * self._size)

    def _pick[Item](self, sets: dict[str, list[Item]], shares: dict[str, float]) -> Item:
        names = [name for name in shares if sets.get(name)]
        ends = np.cumsum([shares[name] for name in names])
        items = sets[names[ends.searchsorted(self._random.random() * ends[-1])]]
        return items[self._random.integers(len(items))]

    def _view(
        self, shot: Shot, zoom: float, angle: float, place: tuple[float, ...]
    ) -> tuple[F64, bool]:
        """Return the map from the scene's pixels to the shot's, and whether it mirrors.

        At a zoom of 1 the view just fits in the shot. `place` says where, from 0 to 1 each way.
        """
        whole = np.array([shot.aspect, 1])
        seen = np.array([self._aspect, 1]) * min(shot.aspect / self._aspect, 1) / zoom
        if self._chance(0.3):  # squeezed as the shot's own shape would be
            seen = whole / zoom
        centre = seen / 2 + (whole - seen) * place
        is_mirrored = self._chance(0.5)
        steps = seen / (INPUT_WIDTH, INPUT_HEIGHT) * (-1 if is_mirrored else 1, 1)
        matrix = (SIZE / whole)[:, None] * rotation(angle) * steps
        offset = (
            centre * SIZE / whole - 0.5 - matrix @ ((INPUT_WIDTH - 1) / 2, (INPUT_HEIGHT - 1) / 2)
        )
        return np.column_stack([matrix, offset]), is_mirrored

    def _scenery(self) -> U8:
        random, shot = self._random, self._pick(self._materials.scenery, SCENERY)
        angle = random.uniform(0, 2 * math.pi) if self._chance(0.4) else random.normal(0, 0.2)
        view, _ = self._view(
            shot, math.exp(random.uniform(-0.5, 0.7)), angle, tuple(random.random(2))
        )
        return self._recoloured(_warped(shot.bgr, view, cv2.BORDER_REFLECT), 0.5)

    def _recoloured(self, bgr: U8, chance: float) -> U8:
        """Return a brighter or darker copy, by this chance in other colours or in those of wood."""
        random, mixing = self._random, np.eye(3)
        if self._chance(0.3 * chance):
            mixing = 0.25 * mixing + np.outer(effects.skin_like_colour(random), [0.6] * 3)
        elif self._chance(chance):
            saturation = random.uniform(-1, 1.3)
            mixing = saturation * mixing[random.permutation(3)] + (1 - saturation) / 3
            mixing *= np.exp(random.normal(0, 0.18, (3, 1)))
        return np.asarray(
            cv2.transform(bgr, mixing * math.exp(random.normal(0.05, 0.25))), np.uint8
        )

    def _add_plain_table(self) -> None:
        random, (width, height) = self._random, self._size
        middle = (random.uniform(0, width), random.uniform(0.6, 1.1) * height)
        border = effects.thing_border(random.uniform(1, 2.5), random) + middle
        colour = effects.WOOD_BGR ** random.uniform(0, 0.9) * np.exp(random.normal(0, 0.06, 3))
        palette = effects.palette_of(random.uniform(0.45, 0.95) * colour / colour.max(), 0.12)
        cover = effects.filled(SHAPE, border * self._to_pixels)
        paint(self.bgr, effects.any_texture(SHAPE, random), palette, cover)

    def _add_fisheye_rim(self) -> None:
        radii = self._random.uniform(0.55, 0.66) * np.array(SHAPE[::-1])
        inside = effects.filled(SHAPE, CIRCLE * radii + np.array(SHAPE[::-1]) / 2)
        self._cover_with(255 - inside, np.zeros(3))

    def _add_things(self, count: int, longest: float = 1.0) -> None:
        random = self._random
        for _ in range(count):
            place = self._anywhere()
            if self._chance(0.3):  # where hands usually are
                place[1] = self._size[1] * random.uniform(0.8, 1.05)
            border = effects.thing_border(longest * random.uniform(0.3, 1) ** 2, random) + place
            if self._chance(0.35):  # as a glove is made, so that flat colour is no sign of a hand
                cover = effects.filled(SHAPE, border * self._to_pixels)
                effects.recolour(self.bgr, cover, any_colour(random), random)
            else:
                effects.paint_thing(self.bgr, border * self._to_pixels, random)

    def _shade_forearm(self, cover: U8, along: U8) -> None:
        """Sometimes darken the arm towards the elbow, where the wearer's body shades it."""
        if self._chance(0.3):
            beyond_wrist = cv2.subtract(along, np.full_like(along, ALONG_STEPS))
            dimming = cv2.multiply(beyond_wrist, cover, scale=self._random.uniform(0, 0.7) / 255)
            paint(self.bgr, along, BLACK, np.asarray(dimming, np.uint8))

    def _glove_end(self) -> float:
        return 256 if self._chance(0.5) else self._random.uniform(1, 1.4) * ALONG_STEPS

    def _hide(self, cover: U8) -> None:
        erase(self.left, cover)
        erase(self.right, cover)

    def _cover_with(self, cover: U8, colour: F64) -> None:
        palette = effects.palette_of(colour, self._random.uniform(0.4, 1.3))
        paint(self.bgr, effects.any_texture(SHAPE, self._random), palette, cover)
        self._hide(cover)

    def _add_wearer(self, is_close: bool, gloves: float = GLOVES) -> None:
        random, (width, height) = self._random, self._size
        length = random.uniform(0.28, 0.95) if is_close else math.exp(random.uniform(-2.5, -1.15))
        look = self._look(gloves, sleeves=0.4)
        self.has_gloves = look.glove is not None
        middle, limb = random.normal(0.5, 0.1), self._pick(self._materials.limbs, ARMS)
        is_turned = not is_close and self._chance(HEAD_TURNED)
        if is_turned:
            middle = random.uniform(-0.05, 1.05)
        is_crossed = not (is_close or is_turned) and self._chance(CROSSED)
        if is_crossed:
            length, crossing = random.uniform(0.13, 0.3), random.uniform(0.8, 2.2)
        if not is_close and self._chance(0.2):  # a camera that looks down sees its wearer's chest
            chest = CIRCLE * random.uniform((0.15, 0.12), 0.35) + (middle * width, height)
            self._cover_with(effects.filled(SHAPE, chest * self._to_pixels), look.cloth)
        for sign in random.permutation([-1, 1]):
            if not is_crossed and self._chance(0.17):
                continue
            limb = self._pick(self._materials.limbs, ARMS) if self._chance(0.6) else limb
            x = (middle + sign * random.normal(0.26 if is_close else 0.17, 0.15)) * width
            reach = length * (
                0.6 - 1.3 * random.random() ** 0.7 if is_close else random.uniform(-0.65, 3)
            )
            wrist = np.array([x, height - min(reach, random.uniform(0.5, 0.8) * height)])
            shoulder = (
                (middle + sign * random.uniform(0.2, 0.6)) * width,
                height + 0.4 + length / 2,
            )
            angle = math.atan2(wrist[0] - shoulder[0], shoulder[1] - wrist[1])
            angle += random.normal(0, 0.35 if is_close else 0.22)
            if not is_crossed and self._chance(FROM_THE_SIDE):
                angle = -sign * random.uniform(0.8, 1.7)
                inwards = min(reach, 0.6 * width)
                x = width - inwards if sign > 0 else inwards
                wrist = np.array([x, height * random.uniform(0.42, 1.05)])
            if is_crossed:  # the arms meet at one point, which lies near their wrists
                angle = -sign * random.uniform(0.35, 0.9)
                beyond = rotation(angle) @ (0, -length * random.uniform(-0.5, 0.9))
                wrist = (
                    np.array([middle * width, height - min(crossing * length, 0.5 * height)])
                    + beyond
                )
            grip = wrist + rotation(angle) @ random.normal((-0.2 * sign, -0.9), 0.2) * length
            if not is_close and self._chance(0.3):  # something large hangs from the hand
                self._add_held(grip, length * random.uniform(1.2, 3), skin_like=0.4)
            cover = self._paste(limb, wrist, length * random.uniform(0.88, 1.12), angle, sign, look)
            own = self.right if sign > 0 else self.left
            cv2.max(own, cover, own)
            if self._chance(0.3):
                self._add_held(grip, length * random.uniform(0.5, 1.6), skin_like=0.15)

    def _add_held(self, grip: F64, size: float, skin_like: float) -> None:
        border = (effects.thing_border(size, self._random) + grip) * self._to_pixels
        self._hide(effects.paint_thing(self.bgr, border, self._random, skin_like))

    def _add_stranger(self) -> None:
        """Add someone across the table, whose arms reach towards the camera."""
        random, (width, height) = self._random, self._size
        length, look = random.uniform(0.1, 0.3), self._look(0.03, sleeves=0.5)
        chest = np.array([random.normal(0.5, 0.17) * width, random.uniform(-0.25, 0.25) * height])
        circle = CIRCLE * length
        self._cover_with(
            effects.filled(SHAPE, (chest + circle * (1.4, 1.5)) * self._to_pixels), look.cloth
        )
        for sign in (-1, 1):
            if self._chance(0.85):
                wrist = chest + random.normal((-0.8 * sign, 1.1), 0.4) * length
                angle = math.pi + random.normal(-0.5 * sign, 0.5)
                self._paste(
                    self._pick(self._materials.limbs, ARMS), wrist, length, angle, sign, look
                )

    def _add_legs(self) -> None:
        """Add the wearer's feet, which are bare or in socks, below shorts or trousers."""
        if not (legs := self._materials.limbs.get("legs")):
            return
        random, (width, height) = self._random, self._size
        length, look = random.uniform(0.08, 0.24), self._look(0.15, sleeves=0.6)
        middle, leg = random.normal(0.5, 0.12) * width, legs[random.integers(len(legs))]
        for sign in (-1, 1):
            if self._chance(0.85):
                x = middle + sign * length * random.uniform(0.35, 1.1)
                ankle = np.array([x, height - length * random.uniform(-0.3, 2.2)])
                self._paste(leg, ankle, length, random.normal(0.05 * sign, 0.18), sign, look)

    def _look(self, gloves: float, sleeves: float) -> _Look:
        random = self._random
        glove = any_colour(random) if self._chance(gloves) else None
        cuff = 1.3 * random.random() ** 2 if self._chance(sleeves) else random.uniform(1.5, 6)
        gains, cloth = effects.skin_gains(random), effects.cloth_colour(random)
        if self._chance(self._other_skins):
            return _Look(effects.skin_in_light_of(self.bgr, random), gains, glove, cloth, cuff)
        return _Look(None, gains, glove, cloth, cuff)

    def _paste(
        self,
        limb: Limb,
        wrist: F64,
        length: float,
        angle: float,
        sign: int,
        look: _Look,
    ) -> U8:
        """Paste a limb, mirrored if `sign` is -1, and return the cover of what has no sleeve."""
        random, (skin, gains, glove, cloth, cuff) = self._random, look
        scales = np.array([sign * random.uniform(0.9, 1.2), 1]) * length / HAND_PIXELS
        matrix = self._to_pixels[:, None] * rotation(angle) * scales
        to_scene = np.column_stack([matrix, wrist * self._to_pixels - matrix @ WRIST])
        view = np.asarray(cv2.invertAffineTransform(to_scene), np.float64)
        pixels = _warped(limb.pixels, view, cv2.BORDER_REPLICATE)
        along = _warped(LIMB_ALONG, view, cv2.BORDER_REPLICATE)
        cover = np.asarray(cv2.extractChannel(pixels, 3), np.uint8)
        shadow = np.roll(cv2.blur(cover, (9, 9)), random.integers(-4, 5, 2), (0, 1))
        dimming = np.asarray(cv2.convertScaleAbs(shadow, alpha=random.uniform(0, 0.4)), np.uint8)
        paint(self.bgr, along, BLACK, dimming)
        if skin is not None:
            gains = skin / (np.array(cv2.mean(pixels, cover)[:3]) + 1)
        blend(self.bgr, effects.tinted(pixels, np.append(gains, 1)), cover)
        self._shade_forearm(cover, along)
        if glove is not None:
            effects.recolour(self.bgr, cover * (along < self._glove_end()), glove, random)
        elif self._chance(0.12):  # a watch or a bracelet
            start = int(random.uniform(1, 1.2) * ALONG_STEPS)
            band = cover * ((along > start) & (along < start + random.integers(3, 12)))
            effects.recolour(self.bgr, band, any_colour(random), random)
        self._hide(cover)
        cv2.copyTo(along, cover, self.along)
        if cuff > limb.reach + 1 and self._chance(self._hidden_arms):  # hide what is made up
            cuff = max(limb.reach, 0)
        sleeve = cover * (along > min((1 + cuff) * ALONG_STEPS, 255))
        if sleeve.any():
            sleeve = np.asarray(
                cv2.dilate(sleeve, NEIGHBOURS, iterations=1 + int(8 * length)), np.uint8
            )
            self._cover_with(sleeve, cloth)
            erase(cover, sleeve)
        return cover


def _warped(image: U8, view: F64, border: int) -> U8:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(image, view, SHAPE[::-1], None, flags, border), np.uint8)


def _hint(bgr: U8, cover: U8, random: Generator) -> U8:
    """Return what forests fitted to a like frame would say. A histogram stands in for them."""
    other = effects.tinted(bgr, np.exp(random.normal(0, 0.08) + random.normal(0, 0.015, 3)))
    known, colours = (cv2.cvtColor(each, cv2.COLOR_BGR2YCrCb) for each in (other, bgr))
    # They have seen only part of what is in view now.
    is_seen = cv2.resize(random.random((3, 5)), SHAPE[::-1]) < random.uniform(0.45, 1)
    axes, ranges = [0, 1, 2], [0, 256, 64, 192, 64, 192]
    counts = [
        cv2.calcHist([known], axes, mask.view(np.uint8), HINT_BINS, ranges)
        for mask in (cover > 127, (cover <= 127) & is_seen)
    ]
    hand, rest = (cv2.blur(np.asarray(each).reshape(-1, HINT_BINS[2]), (3, 3)) for each in counts)
    hand = hand * math.exp(random.normal(0, 0.6))
    table = effects.as_bytes(hand / (hand + rest + 1e-3)).ravel()
    luma, red, blue = (np.asarray(plane, np.int32) for plane in cv2.split(colours))
    red, blue = (((plane - 64) * 3 >> 3).clip(0, 47) for plane in (red, blue))
    return np.asarray(table[((luma >> 4) * 48 + red) * 48 + blue], np.uint8)
