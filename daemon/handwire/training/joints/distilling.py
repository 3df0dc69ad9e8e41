"""Makes a quicker landmark network: a smaller copy of one network, taught by a better one too.

The copy has a cheap stem in place of the first layers. It learns the labels, the better network's
answers, and the inner maps of the network that it came from. The maps carry what that network knows
of people and poses that the footage lacks.
"""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from handwire.estimators.joints.model import JointModel
from handwire.support.parallel import Progress
from handwire.training.joints.landmark_task import LandmarkBatches, landmark_loss
from handwire.training.networks.forward import Tensor
from handwire.training.networks.muon import Schedule, fit
from handwire.training.networks.replay import Replay
from handwire.training.networks.stems import first_layers, with_stem
from handwire.training.networks.untrained import untrained
from handwire_kernels.arrays import Array
from handwire_kernels.cpu import CpuBackend
from handwire_kernels.network_layout import CONVOLUTION, RELU, Layer, Network

REPLACED_LAYERS = 13  # they take nearly half of the time, and end in a map of 28x28x24
# For the same cost, more layers imitate better than wider ones.
STEM = (
    Layer(CONVOLUTION, 0, 16, side=4, stride=4),
    # The uneven padding puts each cell where the replaced layers have it.
    Layer(CONVOLUTION, 1, 64, 4, 2, pad_bottom=2, pad_right=2, activation=RELU),
    Layer(CONVOLUTION, 2, 64, added=2, activation=RELU),
    Layer(CONVOLUTION, 3, 32),
    Layer(CONVOLUTION, 4, 32, 3, 1, 1, 1, 1, 1, 1, activation=RELU),
    Layer(CONVOLUTION, 5, 96, added=4, activation=RELU),
    Layer(CONVOLUTION, 6, 96, added=6, activation=RELU),
    Layer(CONVOLUTION, 7, 24),
)
STEM_SCHEDULE = Schedule(12_000, 0.015, compiled=False)
HAND_SPREAD = 0.22  # of the crop's side: the stem's errors matter most near its middle
MATCHED_MAPS = (16, 25, 34, 46)
MAP_WEIGHTS = (1.0, 1.0, 1.0, 1.0)  # more weight on the answers, which are noisy, did harm
LABEL_SHARE = 0.4  # of the loss on the answers; the rest is for the teacher's
BATCH = 32
RATE, STEM_RATE = 1e-4, 8e-4


def shrunk(parent: Network, crops: LandmarkBatches, work: Path, progress: Progress) -> Network:
    """Return `parent` with a stem that has learnt to imitate its first layers."""
    run = CpuBackend().network(first_layers(parent, REPLACED_LAYERS)).run

    def lesson(random: np.random.Generator) -> list[Array]:
        pictures = _in_rgb(crops, random)[0]
        return [pictures, run(pictures)[0].astype(np.float16)]

    def loss(maps: list[Tensor], wanted: Tensor) -> Tensor:
        return _map_loss(maps[-1], wanted)

    batches = Replay(lesson, BATCH // 2, uses=12)
    stem = fit(untrained(STEM), batches, loss, STEM_SCHEDULE, work / "stem.pt", progress)
    return with_stem(parent, REPLACED_LAYERS, stem)


def distilled(
    student: Network,
    model: JointModel,
    crops: LandmarkBatches,
    steps: int,
    work: Path,
    progress: Progress,
) -> Network:
    """Train a copy of `model.fast`, with `model.best` as its teacher. It resumes from `work`."""
    inner_maps = CpuBackend().network(replace(model.fast, outputs=MATCHED_MAPS)).run
    answers = CpuBackend().network(replace(model.best, outputs=model.best.outputs[:3])).run
    variances = [float(maps.var(axis=(0, 1, 2)).mean()) for maps in inner_maps(_sample(crops, 8))]

    def lesson(random: np.random.Generator) -> list[Array]:
        pictures, *labels = _in_rgb(crops, random)
        maps = [each.astype(np.float16) for each in inner_maps(pictures)]
        return [pictures, *labels, *answers(pictures), *maps]

    def loss(maps: list[Tensor], *wanted: Tensor) -> Tensor:
        outputs = [maps[output] for output in student.outputs]
        labels, taught = [each.float() for each in wanted[:3]], wanted[3:6]
        total = LABEL_SHARE * landmark_loss(outputs, *labels)
        total += (1 - LABEL_SHARE) * landmark_loss(outputs, *_as_labels(taught, labels[2]))
        shift = len(STEM) - REPLACED_LAYERS
        for index, weight, variance, theirs in zip(
            MATCHED_MAPS, MAP_WEIGHTS, variances, wanted[6:], strict=True
        ):
            total += weight * _map_loss(maps[index + shift], theirs) / variance
        return total

    mark = zlib.crc32(student.weights.tobytes())
    schedule = Schedule(steps, RATE, mark, compiled=False, first_rates=(STEM_RATE,) * len(STEM))
    checkpoint = work / f"student.{steps}.{mark:08x}.pt"
    return fit(student, Replay(lesson, BATCH, uses=6), loss, schedule, checkpoint, progress)


def _in_rgb(crops: LandmarkBatches, random: np.random.Generator) -> list[Array]:
    pictures, *labels = crops(random)
    return [np.ascontiguousarray(pictures[..., ::-1]), *labels]


def _sample(crops: LandmarkBatches, batches: int) -> Array:
    random = np.random.default_rng(0)
    return np.concatenate([_in_rgb(crops, random)[0] for _ in range(batches)])


def _as_labels(answers: Sequence[Tensor], facts: Tensor) -> list[Tensor]:
    """Put the teacher's answers in the form of labels. They count only on a real hand."""
    points, shapes_m, scores = answers
    is_hand, _, _, per_extent = facts.T
    presence, is_left = scores.flatten(1).sigmoid().T
    taught = torch.stack(
        [is_hand * presence, is_left, is_hand * (0.3 + 0.7 * presence), per_extent], 1
    )
    return [points.reshape(-1, 21, 3), shapes_m.reshape(-1, 21, 3), taught]


def _map_loss(maps: Tensor, wanted: Tensor) -> Tensor:
    bell = torch.exp(-0.5 * (torch.linspace(-0.5, 0.5, maps.shape[2]) / HAND_SPREAD) ** 2)
    weights = 0.1 + torch.outer(bell, bell)
    errors = (maps.permute(0, 2, 3, 1).float() - wanted.float()).square().mean(3)
    return (errors * weights).mean() / weights.mean()
