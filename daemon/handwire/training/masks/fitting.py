"""Trains a network of plain convolutions with PyTorch on the CPU, and resumes from a checkpoint."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from handwire.support.files import atomic_write
from handwire.support.parallel import Progress, no_progress
from handwire_kernels.arrays import U8
from handwire_kernels.network_layout import RELU, Network

MakeBatch = Callable[[np.random.Generator], tuple[U8, U8]]  # inputs and truth, channels last
Loss = Callable[[Tensor, Tensor, Tensor], Tensor]  # of answers, inputs and truth, channels first

WARM_UP_STEPS = 50
CHECKPOINT_EVERY = 250
MOMENTUM = 0.9
DAMPING = 0.03  # of the mean variance, added to each before whitening
HAS_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
PRECISION = torch.bfloat16 if HAS_BFLOAT16 else torch.float32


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


def parameters_of(network: Network) -> list[Tensor]:
    """Return each layer's filters and then its biases."""
    parts = [part for layer in network.layer_weights() for part in (layer.filters, layer.biases)]
    return [torch.tensor(part, requires_grad=True) for part in parts]


def forward(network: Network, parameters: list[Tensor], inputs: Tensor) -> list[Tensor]:
    """Return the inputs and each layer's output, computed in the precision of the inputs."""
    maps = [inputs]
    for layer, filters, biases in zip(
        network.layers, parameters[::2], parameters[1::2], strict=True
    ):
        window = (layer.stride, layer.pad_top, layer.dilation)
        weights = filters.to(inputs.dtype), biases.to(inputs.dtype)
        output = functional.conv2d(maps[layer.source], *weights, *window)
        if layer.added:
            added = maps[layer.added]
            output = output + (enlarged(added) if layer.enlarges_added else added)
        maps.append(output.relu() if layer.activation == RELU else output)
    return maps


def enlarged(maps: Tensor) -> Tensor:
    """Double the size bilinearly. Spelt out, its gradient is far quicker than PyTorch's own."""
    maps = maps.permute(0, 2, 3, 1)
    for axis in (2, 1):
        size = maps.shape[axis]
        before = torch.cat([maps.narrow(axis, 0, 1), maps.narrow(axis, 0, size - 1)], axis)
        after = torch.cat([maps.narrow(axis, 1, size - 1), maps.narrow(axis, size - 1, 1)], axis)
        pair = [torch.lerp(maps, neighbour, 0.25) for neighbour in (before, after)]
        maps = torch.stack(pair, axis + 1).flatten(axis, axis + 1)
    return maps.permute(0, 3, 1, 2)


def fit(
    start: Network,
    make_batch: MakeBatch,
    loss: Loss,
    schedule: Schedule,
    checkpoint: Path,
    progress: Progress = no_progress,
) -> Network:
    """Return the trained network. If `checkpoint` exists, training goes on from there."""
    parameters = parameters_of(start)
    state = {
        "done": torch.tensor(0),
        "parameters": [each.detach() for each in parameters],
        "momenta": [torch.zeros_like(each) for each in parameters],
    }
    if checkpoint.exists():
        state = torch.load(checkpoint, weights_only=True)
        parameters = [each.detach().requires_grad_() for each in state["parameters"]]

    def batch_loss(inputs: Tensor, truth: Tensor) -> Tensor:
        scaled = _scaled(inputs)
        answers = forward(start, parameters, scaled.to(PRECISION))[-1]
        return loss(answers.float(), scaled, truth.permute(0, 3, 1, 2) / 255)

    measure = torch.compile(batch_loss) if schedule.compiled else batch_loss
    geometry: list[_Geometry] = []
    for step in range(int(state["done"]), schedule.steps):
        if step % CHECKPOINT_EVERY == 0 or not geometry:
            random = np.random.default_rng([schedule.seed, step, 1])
            sample = torch.from_numpy(np.concatenate([make_batch(random)[0] for _ in range(3)]))
            geometry = _geometry(start, state["parameters"], _scaled(sample))
        batch = make_batch(np.random.default_rng([schedule.seed, step]))
        gradients = torch.autograd.grad(measure(*map(torch.from_numpy, batch)), parameters)
        rate = schedule.rate * (1 - step / schedule.steps) * min((step + 1) / WARM_UP_STEPS, 1)
        _descend(state["parameters"], gradients, state["momenta"], geometry, rate)
        state["done"] += 1
        if (step + 1) % CHECKPOINT_EVERY == 0 or step + 1 == schedule.steps:
            with atomic_write(checkpoint) as file:
                torch.save(state, file)
        progress(checkpoint.stem, step + 1, schedule.steps)
    return with_parameters(start, parameters)


def with_parameters(network: Network, parameters: list[Tensor]) -> Network:
    weights = torch.cat([each.detach().flatten() for each in parameters])
    return replace(network, weights=weights.numpy()).check()


def _scaled(inputs: Tensor) -> Tensor:
    return (inputs.float() / 127.5 - 1).permute(0, 3, 1, 2)


def _geometry(network: Network, parameters: list[Tensor], inputs: Tensor) -> list[_Geometry]:
    maps, geometry = forward(network, parameters, inputs), []
    for layer, filters in zip(network.layers, parameters[::2], strict=True):
        values = maps[layer.source][..., ::2, ::2].transpose(0, 1).flatten(1)
        variances, axes = torch.linalg.eigh(values.cov())
        spreads = (variances.clamp(min=0) + DAMPING * variances.mean()).sqrt()
        coloured = filters.permute(0, 2, 3, 1) @ (axes * spreads)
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
    """Take a step of Muon (Jordan et al., 2024), which moves equally far in every direction.

    Each layer is stepped as if its input were centred and whitened, which stands in for the batch
    normalisation that a folded network lacks.
    """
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
