"""What the landmark network is shown, and how its answers are scored."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch.nn import functional

from handwire.estimators.joints.crops import Crop, crop_around, extent
from handwire.estimators.joints.landmarks import RunNetwork
from handwire.estimators.joints.palms import find_palms_in
from handwire.support.parallel import on_all_cores
from handwire.training.joints.augmentation import degraded, paired
from handwire.training.joints.examples import Example
from handwire.training.networks.forward import Tensor
from handwire_kernels.arrays import F64, U8, Array

BATCH = 16
EMPTY_CROPS = 3  # of a batch
DECOY_SEARCHES = 7000
MAX_DOUBT = 0.15
HALF_TRUST_DOUBT = 0.06
SHAPE_UNIT_M = 0.15
CLEAR_OF_HANDS = 0.45  # the least distance of an empty crop's centre, in crop sizes

Weighted = Sequence[tuple[float, Sequence[Example]]]  # sets, each with its share of the samples


class LandmarkBatches:
    def __init__(self, sets: Weighted, pixels: int, detector: RunNetwork) -> None:
        """What `detector` mistakes for a palm becomes an example of no hand."""
        self._pixels = pixels
        self._hands: list[tuple[Example, int]] = []
        self._complete: list[Example] = []
        chances: list[float] = []
        for share, examples in sets:
            hands = [(e, i) for e in examples for i in np.flatnonzero(e.doubt < MAX_DOUBT).tolist()]
            self._hands += hands
            chances += [share / len(hands) for _ in hands]
            complete = [example for example in examples if example.is_complete]
            self._complete += complete[:: 1 + len(complete) // 1000]
        self._chances = np.array(chances) / sum(chances)
        self._decoys = _decoys(self._complete, detector)

    def __call__(self, random: np.random.Generator) -> list[Array]:
        chosen = random.choice(len(self._hands), BATCH, p=self._chances)
        samples = []
        for place, index in enumerate(chosen):
            empty = self._empty(random) if place < EMPTY_CROPS else None
            example, hand = self._hands[index]
            samples.append(empty or self._hand(example, hand, random))
        return [np.stack(column) for column in zip(*samples, strict=True)]

    def _hand(self, example: Example, hand: int, random: np.random.Generator) -> list[Array]:
        if random.random() < 0.12:
            example, hand = paired(example, hand, random), 0
        # A followed hand's crop is nearly right, a detected one's less so, a mask's only roughly.
        looseness = float(random.choice([1, 2, 4], p=[0.62, 0.27, 0.11]))
        crop = _disturbed(crop_around(example.points[hand]), looseness, random)
        points = crop.from_source(example.points[hand])
        bgr = _cut_off(example.bgr, example.points[hand], random)
        picture = self._picture(bgr, crop, points[None], random)
        trust = 1 / (1 + (example.doubt[hand] / HALF_TRUST_DOUBT) ** 2) / looseness**0.5
        is_left = abs(example.is_left[hand] - crop.mirrored)
        facts = np.array([1, is_left, trust, 1 / extent(points)])
        return [picture, points, example.shapes_m[hand] @ crop.axes.T, facts]

    def _empty(self, random: np.random.Generator) -> list[Array] | None:
        """Return a crop with no hand at its centre: a decoy, a forearm, or anywhere."""
        for _ in range(10 if self._complete else 0):
            example = self._complete[random.integers(len(self._complete))]
            height, width = example.bgr.shape[:2]
            x, y, size = random.uniform((0, 0, 0.15 * height), (width, height, 0.8 * height))
            crop, kind = Crop(x, y, size, random.uniform(-np.pi, np.pi)), random.random()
            if kind < 0.7 and self._decoys:
                example, crop = self._decoys[random.integers(len(self._decoys))]
            elif kind < 0.85 and len(example.points):
                crop = crop_around(example.points[random.integers(len(example.points))])
                x, y, _ = crop.to_source(np.array([0, random.uniform(0.6, 1.1), 0]))
                crop = replace(crop, x=x, y=y)
            if _is_empty(crop := _disturbed(crop, 2, random), example):
                picture = self._picture(example.bgr, crop, np.zeros((0, 21, 3)), random)
                unknown = np.full((21, 3), np.nan)
                return [picture, unknown, unknown, np.array([0, np.nan, 0, 0])]
        return None

    def _picture(self, bgr: U8, crop: Crop, hands: F64, random: np.random.Generator) -> U8:
        clutter = self._hands[random.integers(len(self._hands))][0].bgr
        return degraded(crop.cut(bgr, self._pixels), (hands + 0.5) * self._pixels, clutter, random)


def _decoys(examples: list[Example], detector: RunNetwork) -> list[tuple[Example, Crop]]:
    """Return the crops, with no hand in them, that the detector offers in random views."""

    def search(seed: int) -> list[tuple[Example, Crop]]:
        random = np.random.default_rng(seed)
        example = examples[random.integers(len(examples))]
        height, width = example.bgr.shape[:2]
        x, y, size = random.uniform(0.25, (0.75, 0.75, 1.0)) * (width, height, max(width, height))
        view = Crop(x, y, size, random.uniform(-np.pi, np.pi))
        pixels = random.choice([96, 96, 160])  # at a low resolution, furniture looks like a fist
        palms = find_palms_in(detector, example.bgr, view, int(pixels), min_score=-1.2)[:3]
        return [(example, palm.crop) for palm in palms if _is_empty(palm.crop, example)]

    searches = on_all_cores(search, range(min(DECOY_SEARCHES, 8 * len(examples))))
    return [decoy for found in searches for decoy in found]


def _disturbed(crop: Crop, looseness: float, random: np.random.Generator) -> Crop:
    x, y, growth, turn = looseness * random.normal(0, (0.028, 0.028, 0.075, 0.15))
    size, mirrored = crop.size * np.exp(growth), random.random() < 0.5
    centre = crop.x + x * crop.size, crop.y + y * crop.size
    # A stretch along any line stands in for hands of other builds, and for unknown lenses.
    across, down = random.normal(0, 0.35, 2) * (random.random() < 0.6)
    size /= np.hypot(1, np.hypot(across, down)) ** 0.5
    return Crop(*centre, size, crop.angle + turn, mirrored, (across, down))


def _cut_off(bgr: U8, points: F64, random: np.random.Generator) -> U8:
    """Sometimes end the frame part of the way through the hand."""
    if random.random() > 0.1:
        return bgr
    right, bottom = np.quantile(points[:, :2], random.uniform(0.6, 1), axis=0).clip(8).astype(int)
    return bgr[:bottom] if random.random() < 0.7 else bgr[:, :right]


def _is_empty(crop: Crop, example: Example) -> bool:
    for points in example.points:
        hand = crop_around(points)
        distance = np.hypot(hand.x - crop.x, hand.y - crop.y)
        if distance < CLEAR_OF_HANDS * max(hand.size, crop.size):
            return False
    return True


def landmark_loss(outputs: list[Tensor], points: Tensor, shapes_m: Tensor, facts: Tensor) -> Tensor:
    """Return the batch's loss. A label that is NaN adds nothing."""
    is_hand, is_left, trust, per_extent = facts.T
    scores = outputs[2].flatten(1)
    off = (outputs[0].reshape(-1, 21, 3) - points.nan_to_num()) * points.isfinite()
    shape_off = (outputs[1].reshape(-1, 21, 3) - shapes_m.nan_to_num()) * shapes_m.isfinite()
    place = (_lengths(off[..., :2]) + 0.6 * _lengths(off[..., 2:])) * per_extent
    geometry = trust * (place + 0.6 * _lengths(shape_off / SHAPE_UNIT_M))
    entropy = functional.binary_cross_entropy_with_logits
    presence = entropy(scores[:, 0], is_hand, 4 - 3 * is_hand)
    side = entropy(scores[:, 1], is_left.nan_to_num(), is_left.isfinite() * trust)
    return geometry.mean() + 0.04 * presence + 0.04 * side


def _lengths(offsets: Tensor) -> Tensor:
    """Return each hand's mean distance, rounded off near zero."""
    return torch.sqrt(offsets.square().sum(2) + 0.005**2).mean(1)
