"""Trains a network of plain convolutions with PyTorch on the CPU, and resumes from a checkpoint."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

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
BIAS_SIZE = 0.5
HAS_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
PRECISION = torch.bfloat16 if HAS_BFLOAT16 else torch.float32


@dataclass(frozen=True)
class Schedule:
    """The rate falls in a straight line. It is a step's share of each filter's own size."""

    steps: int
    first_rate: float
    last_rate: float = 0.0
    seed: int = 0
    compiled: bool = True  # takes a minute and a C++ compiler, and saves more in a long run


def parameters_of(network: Network) -> list[Tensor]:
    """Return each layer's filters and then its biases."""
    parts = [part for layer in network.layer_weights() for part in (layer.filters, layer.biases)]
    return [torch.tensor(part, requires_grad=True) for part in parts]


def forward(network: Network, parameters: list[Tensor], inputs: Tensor) -> Tensor:
    """Return the last layer's answers, computed in the precision of the inputs."""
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
    return maps[-1]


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
    # Batch normalisation is folded in, so filters differ widely in size, and steps must too.
    sizes = [
        each.detach().square().mean((1, 2, 3), keepdim=True).sqrt() for each in parameters[::2]
    ]
    state = {
        "done": torch.tensor(0),
        "parameters": [each.detach() for each in parameters],
        "momenta": [torch.zeros_like(each) for each in parameters],
    }
    if checkpoint.exists():
        state = torch.load(checkpoint, weights_only=True)
        parameters = [each.detach().requires_grad_() for each in state["parameters"]]

    def batch_loss(inputs: Tensor, truth: Tensor) -> Tensor:
        scaled = (inputs.float() / 127.5 - 1).permute(0, 3, 1, 2)
        answers = forward(start, parameters, scaled.to(PRECISION))
        return loss(answers.float(), scaled, truth.permute(0, 3, 1, 2) / 255)

    measure = torch.compile(batch_loss) if schedule.compiled else batch_loss
    for step in range(int(state["done"]), schedule.steps):
        batch = make_batch(np.random.default_rng([schedule.seed, step]))
        gradients = torch.autograd.grad(measure(*map(torch.from_numpy, batch)), parameters)
        rate = np.interp(step, (0, schedule.steps), (schedule.first_rate, schedule.last_rate))
        rate *= min((step + 1) / WARM_UP_STEPS, 1)
        _descend(state["parameters"], gradients, state["momenta"], sizes, float(rate))
        state["done"] += 1
        if (step + 1) % CHECKPOINT_EVERY == 0 or step + 1 == schedule.steps:
            with atomic_write(checkpoint) as file:
                torch.save(state, file)
        progress(checkpoint.stem, step + 1, schedule.steps)
    return with_parameters(start, parameters)


def with_parameters(network: Network, parameters: list[Tensor]) -> Network:
    weights = torch.cat([each.detach().flatten() for each in parameters])
    return replace(network, weights=weights.numpy()).check()


def _descend(
    parameters: list[Tensor],
    gradients: tuple[Tensor, ...],
    momenta: list[Tensor],
    sizes: list[Tensor],
    rate: float,
) -> None:
    """Take a step of Muon (Jordan et al., 2024), which moves equally far in every direction."""
    length = torch.stack([each.norm() for each in gradients]).norm() + 1e-12
    for index, (values, momentum) in enumerate(zip(parameters, momenta, strict=True)):
        gradient = gradients[index] / length
        direction = gradient.lerp(momentum.lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
        if index % 2:
            values -= rate * BIAS_SIZE * direction / (direction.square().mean().sqrt() + 1e-12)
        else:
            size = sizes[index // 2]
            values -= rate * size * _orthogonal((direction * size).flatten(1)).view_as(values)
            # Without normalisation, nothing else stops a filter from growing.
            now = values.square().mean((1, 2, 3), keepdim=True).sqrt()
            values *= (2 * size / (now + 1e-12)).clamp(max=1) if index < len(momenta) - 2 else 1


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
