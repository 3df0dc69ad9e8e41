"""Fine-tunes a network with Adam, and holds it near its starting weights. It suits little data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from handwire.support.parallel import Progress
from handwire.training.networks.checkpoints import resumed_steps
from handwire.training.networks.forward import (
    Tensor,
    Weights,
    forward,
    scaled,
    weights_of,
    with_weights,
)
from handwire_kernels.arrays import Array
from handwire_kernels.network_layout import CONVOLUTION, Network

MakeBatch = Callable[[np.random.Generator], list[Array]]  # BGR pictures, then their labels
Loss = Callable[..., Tensor]  # of the network's outputs, as a list, and then the labels

WARM_UP_STEPS = 60
BIAS_SCALE = 0.5


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float = 6e-4  # of each filter's own size, since the batch norm is folded in
    frozen_layers: int = 0
    pull: float = 0.15  # towards the starting weights, which knew more people than our data has
    # The share of the change that the result keeps. Going only part of the way loses less of what
    # the starting weights knew.
    kept: float = 1.0
    seed: int = 0


def fit(
    start: Network,
    make_batch: MakeBatch,
    loss: Loss,
    schedule: Schedule,
    checkpoint: Path,
    progress: Progress,
) -> Network:
    """Return the running average of the weights after training. Resumes from `checkpoint`."""
    fixed = weights_of(start)
    scales = _scales(start, fixed, schedule.frozen_layers)
    changes = [torch.zeros_like(fixed[layer][part], requires_grad=True) for layer, part in scales]
    averages = [torch.zeros_like(each) for each in changes]
    optimiser = torch.optim.AdamW(changes, 0, (0.9, 0.99), weight_decay=schedule.pull, fused=True)
    # The optimiser makes its own state at its first step, which must change nothing.
    for change in changes:
        change.grad = torch.zeros_like(change)
    optimiser.step()
    state = [*changes, *averages, *(v for each in optimiser.state.values() for v in each.values())]

    def changed(by: list[Tensor]) -> Weights:
        weights = [list(parts) for parts in fixed]
        for ((layer, part), scale), change in zip(scales.items(), by, strict=True):
            weights[layer][part] = fixed[layer][part] + scale * change
        return weights

    for step in resumed_steps(schedule.steps, state, checkpoint, progress):
        pictures, *labels = make_batch(np.random.default_rng([schedule.seed, step + 1]))
        inputs = scaled(start, torch.from_numpy(pictures).flip(3))
        maps = forward(start, changed(changes), inputs)
        outputs = [maps[output].permute(0, 2, 3, 1) for output in start.outputs]
        loss(outputs, *(torch.tensor(each, dtype=torch.float32) for each in labels)).backward()
        torch.nn.utils.clip_grad_norm_(changes, 1.0)
        fading = 0.55 + 0.45 * math.cos(math.pi * (step + 1) / schedule.steps)
        optimiser.param_groups[0]["lr"] = schedule.rate * min((step + 1) / WARM_UP_STEPS, fading)
        optimiser.step()
        optimiser.zero_grad()
        for average, change in zip(averages, changes, strict=True):
            average.lerp_(change.detach(), 8 / (step + 8))
    return with_weights(start, changed([schedule.kept * each for each in averages]))


def _scales(start: Network, weights: Weights, frozen_layers: int) -> dict[tuple[int, int], Tensor]:
    """Return the unit of change for the filters (part 0) and biases (1) of each trained layer."""
    scales = {}
    for index, layer in enumerate(start.layers):
        if layer.kind == CONVOLUTION and index >= frozen_layers:
            sizes = weights[index][0].square().mean((1, 2, 3), keepdim=True).sqrt()
            scales[index, 0] = sizes
            scales[index, 1] = sizes.flatten() if index + 1 in start.outputs else BIAS_SCALE
    return scales
