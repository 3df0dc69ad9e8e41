"""Trains the contact network."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.nn import functional

from handwire.estimators.masks.crop import CropMasker, CropMaskModel
from handwire.models.store import shipped_model
from handwire.support.parallel import Progress
from handwire.training.actions.corpus import PIXELS, LandmarkReader, Sample
from handwire.training.actions.mobilenet import starting_network
from handwire.training.actions.scenes import Grip, Scenes
from handwire.training.networks.anchored import Schedule, fit
from handwire.training.networks.forward import Tensor
from handwire_kernels.arrays import F64, Array
from handwire_kernels.cpu import CpuBackend
from handwire_kernels.network_layout import Network

BATCH, RATE, FROZEN_LAYERS = 32, 6e-3, 3
# The share of a batch for each set and label. Free hands in first-person video are the rare ones.
SHARES = {
    ("hot3d", True): 0.29,
    ("kitchen", True): 0.16,
    ("holoassist", True): 0.04,
    ("hot3d", False): 0.32,
    ("kitchen", False): 0.035,
    ("holoassist", False): 0.003,
    ("hagrid", False): 0.09,
    ("signing", False): 0.04,
    ("digits", False): 0.015,
    ("generated", False): 0.007,
}
# The network's last map has log odds for each part of the crop. Those at the fingertips count most.
BELL = np.exp(-0.5 * (np.arange(-2.5, 3) / 1.1) ** 2)
WINDOW = (np.outer(BELL, BELL) / BELL.sum() ** 2).astype(np.float32)
CAUTION = 0.4  # log odds: on a new camera, free hands are the ones more often mistaken


def train_contact(
    samples: Sequence[Sample], steps: int, checkpoint: Path, progress: Progress
) -> Network:
    reader, masker = LandmarkReader(), CropMasker(shipped_model(CropMaskModel), CpuBackend())
    grips = [_grip(each, reader, masker) for each in samples]
    chances = _chances(samples)
    # HOT3D is all in one room, which would otherwise be most of the backgrounds.
    rooms = [s.bgr for i, s in enumerate(samples) if s.origin != "hot3d" or i % 6 == 0]
    scenes = Scenes(rooms)

    def batch(random: np.random.Generator) -> list[Array]:
        chosen = random.choice(len(grips), BATCH, p=chances)
        pictures, labels = zip(*(scenes.varied(grips[i], random) for i in chosen), strict=True)
        return [np.stack(pictures), np.array(labels, float)]

    schedule = Schedule(steps, RATE, FROZEN_LAYERS)
    return _with_window(fit(starting_network(), batch, _loss, schedule, checkpoint, progress))


def _grip(sample: Sample, reader: LandmarkReader, masker: CropMasker) -> Grip:
    keypoints = reader.read(sample).points[:, :2]
    cover = np.zeros((PIXELS, PIXELS), np.uint8)
    cv2.fillPoly(cover, masker.contours(sample.bgr, keypoints), (255,))
    x, y = keypoints[0].astype(int).tolist()
    cv2.line(cover, (x, y + 8), (x, PIXELS), (255,), PIXELS // 7)  # the forearm, roughly
    return Grip(sample.bgr, keypoints, cover, sample.is_contact)


def _chances(samples: Sequence[Sample]) -> F64:
    """Return how often to draw each. Many frames of one clip are worth little more than a few."""
    alike = Counter((each.file, each.is_contact) for each in samples)
    chances = np.array([alike[each.file, each.is_contact] ** -0.5 for each in samples])
    for key, share in SHARES.items():
        members = [i for i, each in enumerate(samples) if (each.origin, each.is_contact) == key]
        chances[members] = share * chances[members] / chances[members].sum()
    return np.asarray(chances / chances.sum())


def _loss(outputs: list[Tensor], labels: Tensor) -> Tensor:
    odds = (outputs[0][..., 0] * torch.from_numpy(WINDOW)).sum((1, 2))
    return functional.binary_cross_entropy_with_logits(odds, 0.03 + 0.94 * labels)


def _with_window(network: Network) -> Network:
    """Fold WINDOW into the last layer, so that the network answers with one number."""
    filters, bias, _ = network.layer_weights()[-1]
    weights = [network.weights[: -filters.size - 1], (filters * WINDOW).ravel(), bias - CAUTION]
    layers = (*network.layers[:-1], network.layers[-1]._replace(side=len(WINDOW)))
    return replace(network, layers=layers, weights=np.concatenate(weights)).check()
