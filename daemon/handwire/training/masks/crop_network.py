"""Trains the network that gives a hand its mask from a crop and its keypoints."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from handwire.estimators.joints.crops import Crop, extent
from handwire.estimators.masks.crop import (
    BEYOND_WRIST,
    PIXELS,
    CropMaskModel,
    in_crop,
    mask_crop,
    prompted,
)
from handwire.support.parallel import Progress, no_progress
from handwire.training.masks import effects
from handwire.training.masks.labels import FrameLabel
from handwire.training.networks.muon import Schedule, fit
from handwire.training.networks.untrained import untrained
from handwire_kernels.arrays import F64, U8
from handwire_kernels.network_layout import CONVOLUTION, LINEAR, RELU, Layer, Network

# Down to 12x12 and back up to 48x48. Source, channels, side, stride, dilation, added, enlarged.
LAYERS = [
    (0, 16, 3, 2, 1, 0, 0),
    (1, 32, 3, 2, 1, 0, 0),
    (2, 32, 3, 2, 1, 0, 0),
    (3, 32, 3, 1, 1, 3, 0),
    (4, 32, 3, 1, 2, 4, 0),
    (5, 32, 3, 1, 3, 5, 0),
    (2, 32, 1, 1, 1, 6, 1),
    (7, 16, 3, 1, 1, 0, 0),
    (1, 16, 1, 1, 1, 8, 1),
    (9, 4, 3, 1, 1, 0, 0),
]
BATCH = 32
RATE = 0.03
MARGIN = 1.5  # a stored crop is this much wider than the network's, to leave room for jitter
STORED_PIXELS = int(MARGIN * PIXELS)
WEIGHTS = {"hagrid": 1.5, "holoassist": 1.5}  # of a hand in these sets, which vary the most


@dataclass(frozen=True)
class StoredCrop:
    set_name: str
    bgr: U8
    cover: U8
    points: F64  # (21, 2) in its pixels


def stored_crops(pictures: Iterable[tuple[FrameLabel, U8]]) -> list[StoredCrop]:
    crops = []
    for label, bgr in pictures:
        for hand in label.hands:
            crop = mask_crop(hand.points)
            wide = replace(crop, size=MARGIN * crop.size)
            picture, cover = (
                wide.cut(each, STORED_PIXELS, cv2.BORDER_CONSTANT)
                for each in (bgr, hand.cover(bgr.shape))
            )
            points = in_crop(crop, hand.points) + (STORED_PIXELS - PIXELS) / 2
            crops.append(StoredCrop(label.set_name, picture, cover, points))
    return crops


def train_crop_mask(
    crops: Sequence[StoredCrop],
    schedule: Schedule,
    checkpoint: Path,
    progress: Progress = no_progress,
) -> CropMaskModel:
    chances = np.array([WEIGHTS.get(crop.set_name, 1.0) for crop in crops])
    make_batch = partial(_batch, crops, chances / chances.sum())
    return CropMaskModel(fit(_untrained(), make_batch, _loss, schedule, checkpoint, progress))


def _untrained() -> Network:
    layers: list[Layer] = []
    for source, channels, side, stride, dilation, added, enlarged in LAYERS:
        padding = (side // 2 * dilation,) * 4
        activation = RELU if len(layers) < len(LAYERS) - 1 else LINEAR
        window = (side, stride, dilation, *padding)
        layers.append(Layer(CONVOLUTION, source, channels, *window, added, enlarged, activation))
    return untrained(layers, 4, (-1.0, 1.0))


def _batch(crops: Sequence[StoredCrop], chances: F64, random: Generator) -> tuple[U8, U8]:
    pairs = random.choice(len(crops), (BATCH, 2), p=chances)
    inputs, truth = zip(*(varied(crops[i], crops[j], random) for i, j in pairs), strict=True)
    return np.stack(inputs), np.stack(truth)


def varied(stored: StoredCrop, other: StoredCrop, random: Generator) -> tuple[U8, U8]:
    """Return the network's input, and the truth: the hand's cover, and how much each pixel counts.

    The keypoints are made wrong as a landmark network's would be.
    """
    error = extent(stored.points) * random.uniform(0.05, 0.22) ** 2
    drift = random.normal(0, error, (5, 1, 2)) * np.linspace(0.3, 1.6, 4)[:, None]
    points = stored.points + random.normal(0, error, 2) + random.normal(0, error / 2, (21, 2))
    points[1:] += drift.reshape(20, 2)
    at = mask_crop(points)
    size, angle = at.size * random.uniform(0.9, 1.12), at.angle + random.normal(0, 0.15)
    crop = Crop(at.x, at.y, size, angle, random.random() < 0.5)
    bgr, cover = crop.cut(stored.bgr, PIXELS), crop.cut(stored.cover, PIXELS)
    points = in_crop(crop, points)
    wrist_row = int(points[:, 1].max() + BEYOND_WRIST * PIXELS)

    if stored.set_name == "digits" or random.random() < 0.15:
        corner = random.uniform(0.15, 0.85, 2) * STORED_PIXELS
        elsewhere = Crop(corner[0], corner[1], 0.5 * STORED_PIXELS, random.uniform(0, 7))
        effects.blend(bgr, elsewhere.cut(other.bgr, PIXELS, cv2.BORDER_REFLECT), 255 - cover)
    if random.random() < 0.3:  # a thing behind the hand
        behind = bgr.copy()
        border = effects.thing_border(random.uniform(40, 130), random)
        effects.paint_thing(behind, border + random.uniform(0, PIXELS, 2), random)
        effects.blend(bgr, behind, 255 - cover)
    if random.random() < 0.2:
        effects.recolour(bgr, cover, effects.any_colour(random), random)
    elif random.random() < 0.4:
        effects.blend(bgr, effects.tinted(bgr, effects.skin_gains(random)), cover)
    if random.random() < 0.3:  # a held thing
        border = effects.thing_border(random.uniform(20, 65), random)
        place = points[random.integers(3, 21)] + random.normal(0, 7, 2)
        effects.erase(cover, effects.paint_thing(bgr, border + place, random, skin_like=0.1))
    if random.random() < 0.15:  # a distant hand
        side = int(random.integers(28, 60))
        small = cv2.resize(bgr, (side, side))
        bgr = np.asarray(cv2.resize(small, (PIXELS, PIXELS)), np.uint8)
    counts = np.full_like(cover, 255)
    counts[max(wrist_row, 0) :] = 40
    return prompted(effects.photographed(bgr, cover, random), points), np.dstack([cover, counts])


def _loss(maps: list[Tensor], truth: Tensor) -> Tensor:
    answers, truth = maps[-1].float(), truth.permute(0, 3, 1, 2) / 255
    cover, counts = functional.pixel_unshuffle(truth, 2).split(4, dim=1)
    return functional.binary_cross_entropy_with_logits(answers, cover, counts)
