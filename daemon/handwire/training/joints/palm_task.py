"""What the palm detector is shown, and how its answers are scored."""

import cv2
import numpy as np
import torch
from torch.nn import functional

from handwire.estimators.joints.crops import WRIST, Crop, crop_around
from handwire.estimators.joints.palms import ANCHOR_VALUES, CROP_OVER_PALM
from handwire.training.joints.augmentation import degraded, paired
from handwire.training.joints.landmark_task import Weighted
from handwire.training.networks.forward import Tensor
from handwire_kernels.arrays import F64, Array

BATCH = 16
PIXELS = 160
MAX_HANDS = 4
PALM_PIXELS = (6, 70)  # the range of sizes to learn
ANCHORS_A_PALM = 3
MIDDLE_KNUCKLE = 9


class PalmBatches:
    def __init__(self, sets: Weighted) -> None:
        self._examples = []
        chances = []
        for share, examples in sets:
            useful = [each for each in examples if each.is_complete or len(each.points)]
            self._examples += useful
            chances += [share / len(useful) for _ in useful]
        self._chances = np.array(chances) / sum(chances)

    def __call__(self, random: np.random.Generator) -> list[Array]:
        chosen = random.choice(len(self._examples), BATCH, p=self._chances)
        samples = [self._sample(index, random) for index in chosen]
        return [np.stack(column) for column in zip(*samples, strict=True)]

    def _sample(self, index: int, random: np.random.Generator) -> list[Array]:
        example = self._examples[index]
        if len(example.points) and random.random() < 0.15:
            example = paired(example, int(random.integers(len(example.points))), random)
        height, width = example.bgr.shape[:2]
        size = max(height, width) * random.uniform(0.3, 1.1)
        centre = random.uniform(0.25, 0.75, 2) * (width, height)
        if len(example.points) and random.random() < 0.85:
            hand = crop_around(example.points[random.integers(len(example.points))])
            palm_pixels = np.exp(random.triangular(*np.log([PALM_PIXELS[0], 11, PALM_PIXELS[1]])))
            size = min(PIXELS * hand.size / CROP_OVER_PALM / palm_pixels, 1.8 * max(height, width))
            reach = 0.4 * size
            centre = centre.clip((hand.x - reach, hand.y - reach), (hand.x + reach, hand.y + reach))
        angle = random.normal(0, 0.2) if random.random() < 0.6 else random.uniform(-np.pi, np.pi)
        view = Crop(centre[0], centre[1], size, angle, random.random() < 0.5)
        hands = (view.from_source(example.points[:MAX_HANDS]) + 0.5) * PIXELS
        clutter = self._examples[random.integers(len(self._examples))].bgr
        picture = view.cut(example.bgr, PIXELS, cv2.BORDER_CONSTANT)
        palms = np.full((MAX_HANDS, ANCHOR_VALUES - 1), np.nan)
        for place, points in enumerate(hands):
            palms[place] = _palm(points)
        is_complete = example.is_complete and len(example.points) <= MAX_HANDS
        return [degraded(picture, hands, clutter, random), palms, np.array(is_complete)]


def _palm(points: F64) -> F64:
    """Return the anchor values whose crop is the one that following the hand would use."""
    crop = crop_around(points)
    centre = crop.to_source(np.array([0, 0.5 / CROP_OVER_PALM, 0]))[:2]
    size = crop.size / CROP_OVER_PALM
    return np.array([*centre, size, *points[WRIST, :2], *points[MIDDLE_KNUCKLE, :2]])


def palm_loss(outputs: list[Tensor], palms: Tensor, is_complete: Tensor) -> Tensor:
    """Return the batch's loss. Each palm is given to the nearby anchors that suit it best."""
    anchors, cells, strides = _flattened(outputs)
    scores = anchors[:, None, :, 0]  # from here on, the axes are picture, palm and anchor
    exists, palms = palms[:, :, None, 0].isfinite(), palms.nan_to_num(1.0)[:, :, None]
    size = palms[..., 2]
    distance = (palms[..., :2] - cells).norm(dim=-1)
    is_inside = ((palms[..., :2] > 0) & (palms[..., :2] < PIXELS)).all(-1)
    is_near = exists & is_inside & (distance < 0.5 * size + 0.75 * strides)
    is_near &= distance <= torch.where(exists, distance, torch.inf).amin(1, keepdim=True)
    is_far = (~exists | (distance > 0.9 * size + strides)).all(1)

    origins = torch.cat([cells, torch.zeros(len(cells), 1), cells, cells], dim=1)
    off = (anchors[:, None, :, 1:] + origins - palms).abs()
    error = off @ torch.tensor([1, 1, 1.5, 0.7, 0.7, 0.7, 0.7]) / (size + 2)
    with torch.no_grad():
        merit = torch.where(is_near, scores - 2 * error, -torch.inf)
        is_chosen = is_near & (merit >= merit.topk(ANCHORS_A_PALM).values[..., -1:])
        voice = is_chosen + is_near * scores.sigmoid() ** 2
    count = is_chosen.sum().clamp(min=1)
    # The focal loss (Lin et al., 2017), with which the starting weights were trained.
    missed = (is_chosen * scores.neg().sigmoid() ** 2 * functional.softplus(-scores)).sum()
    false = is_far * scores[:, 0].sigmoid() ** 2 * functional.softplus(scores[:, 0])
    false = (false.sum(1) * (0.1 + is_complete)).sum()
    return (missed + false) / count + 0.4 * (voice * error).sum() / voice.sum().clamp(min=1)


def _flattened(grids: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """Return all the anchors' values, the centres of their cells, and the cells' sizes."""
    anchors, cells, strides = [], [], []
    for grid in grids:
        count, side, _, channels = grid.shape
        anchors.append(grid.reshape(count, -1, ANCHOR_VALUES))
        steps = (torch.arange(side) + 0.5) * PIXELS / side
        centres = torch.cartesian_prod(steps, steps).flip(1)
        cells.append(centres.repeat_interleave(channels // ANCHOR_VALUES, dim=0))
        strides.append(torch.full((len(cells[-1]),), PIXELS / side))
    return torch.cat(anchors, dim=1), torch.cat(cells), torch.cat(strides)
