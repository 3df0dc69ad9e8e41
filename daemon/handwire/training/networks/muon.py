"""Trains a network's full convolutions with Muon (Jordan et al., 2024). It suits long runs.

Muon moves equally far in every direction. Each layer is stepped as if its input were centred and
whitened, which stands in for the batch normalisation that a folded network lacks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from handwire.support.parallel import Progress, no_progress
from handwire.training.networks.checkpoints import CHECKPOINT_EVERY, resumed_steps
from handwire.training.networks.forward import (
    PRECISION,
    Tensor,
    Weights,
    forward,
    scaled,
    weights_of,
    with_weights,
)
from handwire_kernels.arrays import Array
from handwire_kernels.network_layout import CONVOLUTION, Network

MakeBatch = Callable[[np.random.Generator], Sequence[Array]]  # the inputs, then their labels
Loss = Callable[..., Tensor]  # of all the network's maps, as a list, and then the labels

WARM_UP_STEPS = 50
MOMENTUM = 0.9
DAMPING = 0.03  # of the mean variance, added to each before whitening
MEASURED_BATCHES = 4


@dataclass(frozen=True)
class Schedule:
    """The rate falls in a straight line to 0. It is a step's share of each filter's own size."""

    steps: int
    rate: float
    seed: int = 0
    compiled: bool = True  # takes a minute and a C++ compiler, and saves more in a long run


class _Geometry(NamedTuple):
    """What a layer's input is like, measured now and then."""

    mean: Tensor
    whitening: Tensor  # (channels, channels)
    sizes: Tensor  # of each filter, as it would be for a whitened input


def fit(
    start: Network,
    make_batch: MakeBatch,
    loss: Loss,
    schedule: Schedule,
    checkpoint: Path,
    progress: Progress = no_progress,
) -> Network:
    """Return the trained network. If `checkpoint` exists, training goes on from there."""
    weights = weights_of(start)
    trained = [index for index, layer in enumerate(start.layers) if layer.kind == CONVOLUTION]
    parameters = [each.requires_grad_() for index in trained for each in weights[index][:2]]
    momenta = [torch.zeros_like(each) for each in parameters]

    def batch_loss(pictures: Tensor, *labels: Tensor) -> Tensor:
        return loss(forward(start, weights, scaled(start, pictures)), *labels)

    measure = torch.compile(batch_loss) if schedule.compiled else batch_loss
    geometry: list[_Geometry] = []
    for step in resumed_steps(schedule.steps, parameters + momenta, checkpoint, progress):
        if step % CHECKPOINT_EVERY == 0 or not geometry:
            random = np.random.default_rng([schedule.seed, step, 1])
            sample = np.concatenate([make_batch(random)[0] for _ in range(MEASURED_BATCHES)])
            geometry = _geometry(start, weights, trained, torch.from_numpy(sample))
        batch = make_batch(np.random.default_rng([schedule.seed, step]))
        gradients = torch.autograd.grad(measure(*map(torch.from_numpy, batch)), parameters)
        share = (1 - step / schedule.steps) * min((step + 1) / WARM_UP_STEPS, 1)
        detached = [each.detach() for each in parameters]
        _descend(detached, gradients, momenta, geometry, share * schedule.rate)
    return with_weights(start, weights).check()


def _geometry(
    network: Network, weights: Weights, trained: list[int], pictures: Tensor
) -> list[_Geometry]:
    weights = [[each.detach() for each in parts] for parts in weights]
    maps, geometry = forward(network, weights, scaled(network, pictures)), []
    for index in trained:
        source = maps[network.layers[index].source]
        step = 1 + source.shape[2] // 24
        values = source[..., ::step, ::step].transpose(0, 1).flatten(1).float()
        variances, axes = torch.linalg.eigh(values.cov())
        spreads = (variances.clamp(min=0) + DAMPING * variances.mean()).sqrt()
        coloured = weights[index][0].permute(0, 2, 3, 1) @ (axes * spreads)
        sizes = coloured.square().mean((1, 2, 3), keepdim=True).sqrt()
        geometry.append(_Geometry(values.mean(1), axes / spreads, sizes))
    return geometry


def _descend(
    parameters: list[Tensor],
    gradients: tuple[Tensor, ...],
    momenta: list[Tensor],
    geometry: list[_Geometry],
    rate: float,
) -> None:
    length = torch.stack([each.norm() for each in gradients]).norm() + 1e-12
    directions = [
        (gradient / length).lerp(momentum.lerp_(gradient / length, 1 - MOMENTUM), MOMENTUM)
        for gradient, momentum in zip(gradients, momenta, strict=True)
    ]
    for index, (mean, whitening, sizes) in enumerate(geometry):
        of_filters, of_biases = directions[2 * index].permute(0, 2, 3, 1), directions[2 * index + 1]
        white = (of_filters - of_biases[:, None, None, None] * mean) @ whitening
        both = torch.cat([white.flatten(1), of_biases[:, None]], dim=1) * sizes.view(-1, 1)
        step = rate * sizes.view(-1, 1) * _orthogonal(both)
        change = step[:, :-1].reshape(white.shape) @ whitening.T
        parameters[2 * index] -= change.permute(0, 3, 1, 2)
        parameters[2 * index + 1] -= step[:, -1] - change.sum((1, 2)) @ mean


def _orthogonal(matrix: Tensor) -> Tensor:
    """Return nearly the closest orthogonal matrix, scaled to entries of about 1 (Newton-Schulz)."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    wide = ((matrix.T if is_tall else matrix) / (matrix.norm() + 1e-20)).to(PRECISION)
    for _ in range(5):
        gram = wide @ wide.T
        wide = torch.addmm(
            wide, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), wide, beta=3.4445
        )
    return (wide.T if is_tall else wide).float().contiguous() * wide.shape[1] ** 0.5
