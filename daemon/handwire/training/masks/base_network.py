"""Trains the whole-frame mask network further."""

from pathlib import Path

import numpy as np
from torch import Tensor
from torch.nn import functional

from handwire.support.parallel import Progress, no_progress
from handwire.training.masks.materials import ALONG_STEPS, Materials
from handwire.training.masks.scenes import compose
from handwire.training.networks.forward import enlarged
from handwire.training.networks.muon import Schedule, fit
from handwire_kernels.arrays import U8
from handwire_kernels.mask_layout import HAND, LEFT, NOT_FOREARM, SLOPES
from handwire_kernels.network_layout import Network

BATCH = 16
USUAL_COVER = 0.08  # of the frame


def train_masks(
    start: Network,
    materials: Materials,
    schedule: Schedule,
    checkpoint: Path,
    progress: Progress = no_progress,
) -> Network:
    def make_batch(random: np.random.Generator) -> tuple[U8, U8]:
        inputs, truth = zip(*(compose(materials, random) for _ in range(BATCH)), strict=True)
        return np.stack(inputs), np.stack(truth)

    return fit(start, make_batch, _loss, schedule, checkpoint, progress)


def _loss(maps: list[Tensor], truth: Tensor) -> Tensor:
    def cross_entropy(logits: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
        return ((functional.softplus(logits) - logits * truth) * weights).mean()

    bgr, cells = maps[0][:, :3].float(), maps[-1].float()
    left, right, along = (truth.permute(0, 3, 1, 2) / 255).split(1, dim=1)
    cover = (left + right).clamp(0, 1)
    slopes = cells[:, SLOPES : SLOPES + 3]
    at_black = cells[:, HAND, None] - (slopes * functional.avg_pool2d(bgr, 2)).sum(1, keepdim=True)
    logits = enlarged(at_black) + (enlarged(slopes) * bgr).sum(1, keepdim=True)
    found = logits.sigmoid()
    dice = (2 * (found * cover).sum((1, 2, 3)) + 100) / ((found + cover).sum((1, 2, 3)) + 100)

    is_hand = cover * (along < ALONG_STEPS / 255)
    left, cell_cover, is_hand = (functional.avg_pool2d(each, 2) for each in (left, cover, is_hand))
    whole = cell_cover + 1e-4
    # A small hand matters as much as a large one, and a false hand more than its pixels say.
    boost = (USUAL_COVER / (cover.mean((1, 2, 3), keepdim=True) + 0.01)).sqrt()
    return (
        cross_entropy(logits, cover, boost * (1 + 0.5 * cover + (1 - cover) * found.detach()))
        + 0.15 * (1 - dice).mean()
        + 0.3 * cross_entropy(cells[:, HAND, None], cell_cover, boost * (1 + 0.5 * cell_cover))
        + 0.7 * cross_entropy(cells[:, LEFT, None], left / whole, boost * cell_cover)
        + 0.3 * cross_entropy(cells[:, NOT_FOREARM, None], is_hand / whole, boost * cell_cover)
    )
