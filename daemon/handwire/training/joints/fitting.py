"""Fine-tunes a network with PyTorch on the CPU, and resumes from a checkpoint."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from handwire.support.files import atomic_write
from handwire.support.parallel import Progress
from handwire_kernels import network_layout as layout
from handwire_kernels.arrays import Array
from handwire_kernels.network_layout import Layer, Network

Tensor = Any
MakeBatch = Callable[[np.random.Generator], list[Array]]  # BGR pictures, then their labels
Loss = Callable[..., Tensor]  # of the network's outputs, as a list, and then the labels

WARM_UP_STEPS = 60
CHECKPOINT_EVERY = 200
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


class _Depthwise(torch.autograd.Function):  # type: ignore[misc]
    """A depthwise convolution with fixed filters. PyTorch's own gradient is far slower."""

    @staticmethod
    def forward(
        context: Any, maps: Tensor, filters: Tensor, biases: Tensor, layer: Layer
    ) -> Tensor:
        context.save_for_backward(filters)
        context.layer, context.size = layer, maps.shape[2:]
        return _convolve(maps, filters, biases, layer)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        layer, (filters,) = context.layer, context.saved_tensors
        if layer.stride > 1:
            shape = (*gradient.shape[:2], *context.size)
            spread = torch.empty(shape, dtype=gradient.dtype, memory_format=torch.channels_last)
            first = layer.side // 2 - layer.pad_top
            spread.zero_()[..., first :: layer.stride, first :: layer.stride] = gradient
            gradient = spread
        flipped, padding = filters.flip(2, 3), layer.side // 2
        return functional.conv2d(gradient, flipped, None, 1, padding, 1, len(filters)), *[None] * 3


def _convolve(maps: Tensor, filters: Tensor, biases: Tensor, layer: Layer) -> Tensor:
    top, left, bottom, right = layer.padding
    if (top, left) != (bottom, right):
        maps, top, left = functional.pad(maps, (left, right, top, bottom)), 0, 0
    groups = layer.channels if layer.kind == layout.DEPTHWISE else 1
    return functional.conv2d(maps, filters, biases, layer.stride, (top, left), 1, groups)


class Student(torch.nn.Module):  # type: ignore[misc]
    """A network whose parameters are the changes to its full convolutions' starting weights."""

    def __init__(self, start: Network, frozen_layers: int = 0) -> None:
        super().__init__()
        self.start = start
        self.fixed = [[torch.tensor(each) for each in parts] for parts in start.layer_weights()]
        self.changes = torch.nn.ParameterDict()
        self.scales = {}
        for index, layer in enumerate(start.layers):
            if layer.kind == layout.CONVOLUTION and index >= frozen_layers:
                filters, biases, _ = self.fixed[index]
                sizes = filters.square().mean((1, 2, 3), keepdim=True).sqrt()
                is_head = index + 1 in start.outputs
                self.scales[index] = sizes, sizes.flatten() if is_head else BIAS_SCALE
                self.changes[f"filters{index}"] = torch.zeros_like(filters)
                self.changes[f"biases{index}"] = torch.zeros_like(biases)
        has_halves = torch.cpu.get_capabilities().get("avx512_bf16", False)
        self.precision = torch.bfloat16 if has_halves else torch.float32

    def weights(self, index: int) -> tuple[Tensor, Tensor, Tensor]:
        filters, biases, slopes = self.fixed[index]
        if index in self.scales:
            filters = filters + self.scales[index][0] * self.changes[f"filters{index}"]
            biases = biases + self.scales[index][1] * self.changes[f"biases{index}"]
        return filters, biases, slopes

    def network(self) -> Network:
        parts = [each.flatten() for index in range(len(self.fixed)) for each in self.weights(index)]
        return replace(self.start, weights=torch.cat(parts).detach().numpy())

    def forward(self, rgb: Tensor) -> list[Tensor]:
        """Take (n, height, width, 3) bytes, and return the outputs with their channels last."""
        maps = [(rgb.permute(0, 3, 1, 2) / 255).to(self.precision)]
        for index, layer in enumerate(self.start.layers):
            value = maps[layer.source]
            if index + 1 in self.start.outputs:
                value = value.float()
            filters, biases, slopes = (each.to(value.dtype) for each in self.weights(index))
            if layer.kind == layout.CONVOLUTION:
                value = _convolve(value, filters, biases, layer)
            elif layer.kind == layout.DEPTHWISE:
                value = _Depthwise.apply(value, filters, biases, layer)
            elif layer.kind == layout.GLOBAL_MEAN:
                value = value.mean((2, 3), keepdim=True)
            elif layer.kind == layout.ENLARGE:
                value = functional.interpolate(value, scale_factor=2, mode="bilinear")
            elif layer.side > 1:
                value = functional.max_pool2d(value, layer.side, layer.stride)
            if layer.added:
                missing = layer.channels - maps[layer.added].shape[1]
                added = maps[layer.added]
                value = value + (functional.pad(added, (0,) * 5 + (missing,)) if missing else added)
            if layer.activation == layout.RELU6:
                value = functional.relu6(value)
            elif layer.activation == layout.PRELU:
                value = functional.prelu(value, slopes)
            maps.append(value)
        return [maps[output].permute(0, 2, 3, 1) for output in self.start.outputs]


def fit(
    start: Network,
    make_batch: MakeBatch,
    loss: Loss,
    schedule: Schedule,
    checkpoint: Path,
    progress: Progress,
) -> Network:
    """Return the running average of the weights after training. Resumes from `checkpoint`."""
    student, mean = Student(start, schedule.frozen_layers), Student(start, schedule.frozen_layers)
    optimiser = torch.optim.AdamW(
        student.parameters(), betas=(0.9, 0.99), weight_decay=schedule.pull, fused=True
    )
    parts = {"student": student, "mean": mean, "optimiser": optimiser}
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        done = saved["done"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    for step in range(done + 1, schedule.steps + 1):
        pictures, *labels = make_batch(np.random.default_rng([schedule.seed, step]))
        outputs = student(torch.from_numpy(pictures).flip(3))
        loss(outputs, *(torch.tensor(each, dtype=torch.float32) for each in labels)).backward()
        torch.nn.utils.clip_grad_norm_(student.parameters(), 1.0)
        fading = 0.55 + 0.45 * math.cos(math.pi * step / schedule.steps)
        optimiser.param_groups[0]["lr"] = schedule.rate * min(step / WARM_UP_STEPS, fading)
        optimiser.step()
        optimiser.zero_grad()
        with torch.no_grad():
            for average, latest in zip(mean.parameters(), student.parameters(), strict=True):
                average.lerp_(latest, 8 / (step + 7))
        if step % CHECKPOINT_EVERY == 0 or step == schedule.steps:
            with atomic_write(checkpoint) as file:
                torch.save({"done": step} | {k: v.state_dict() for k, v in parts.items()}, file)
        progress(checkpoint.name.partition(".")[0], step, schedule.steps)
    change = mean.network().weights - start.weights
    return replace(start, weights=start.weights + np.float32(schedule.kept) * change)
