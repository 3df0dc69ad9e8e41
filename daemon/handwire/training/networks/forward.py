"""Runs a `Network` in PyTorch, so that it has gradients."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.nn import functional

from handwire_kernels import network_layout as layout
from handwire_kernels.network_layout import Layer, Network

Tensor = Any
Weights = Sequence[Sequence[Tensor]]  # each layer's filters, biases and slopes

HAS_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
PRECISION = torch.bfloat16 if HAS_BFLOAT16 else torch.float32


def weights_of(network: Network) -> list[list[Tensor]]:
    return [[torch.tensor(each) for each in parts] for parts in network.layer_weights()]


def with_weights(network: Network, weights: Weights) -> Network:
    flat = torch.cat([each.detach().flatten() for parts in weights for each in parts])
    return replace(network, weights=flat.numpy())


def scaled(network: Network, pictures: Tensor, precision: Any = PRECISION) -> Tensor:
    """Turn (n, height, width, channels) bytes into the network's first map."""
    low, high = network.input_range
    levels = pictures.to(precision).mul_((high - low) / 255)
    return (levels.add_(low) if low else levels).permute(0, 3, 1, 2)


def forward(network: Network, weights: Weights, inputs: Tensor) -> list[Tensor]:
    """Return every map, channels first. All but the heads have the precision of the inputs.

    Depthwise filters get no gradient.
    """
    maps = [inputs]
    for index, (layer, parts) in enumerate(zip(network.layers, weights, strict=True), start=1):
        is_head = index in network.outputs and layer.side == 1
        value = maps[layer.source].float() if is_head else maps[layer.source]
        filters, biases, slopes = (each.to(value.dtype) for each in parts)
        if layer.kind == layout.CONVOLUTION:
            value = _convolve(value, filters, biases, layer)
        elif layer.kind == layout.DEPTHWISE:
            value = _Depthwise.apply(value, filters, biases, layer)
        elif layer.kind == layout.GLOBAL_MEAN:
            value = value.mean((2, 3), keepdim=True)
        elif layer.kind == layout.ENLARGE:
            value = enlarged(value)
        elif layer.side > 1:
            value = functional.max_pool2d(value, layer.side, layer.stride)
        if layer.added:
            added = enlarged(maps[layer.added]) if layer.enlarges_added else maps[layer.added]
            missing = layer.channels - added.shape[1]
            value = value + (functional.pad(added, (0,) * 5 + (missing,)) if missing else added)
        if layer.activation == layout.RELU:
            value = value.relu()
        elif layer.activation == layout.RELU6:
            value = functional.relu6(value)
        elif layer.activation == layout.PRELU:
            value = functional.prelu(value, slopes)
        maps.append(value)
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


def _convolve(maps: Tensor, filters: Tensor, biases: Tensor, layer: Layer) -> Tensor:
    if layer.kind == layout.CONVOLUTION and layer.side == layer.stride == 1:
        return functional.linear(maps.permute(0, 2, 3, 1), filters.flatten(1), biases).permute(
            0, 3, 1, 2
        )
    top, left, bottom, right = layer.padding
    if (top, left) != (bottom, right):
        maps, top, left = functional.pad(maps, (left, right, top, bottom)), 0, 0
    groups = layer.channels if layer.kind == layout.DEPTHWISE else 1
    return functional.conv2d(
        maps, filters, biases, layer.stride, (top, left), layer.dilation, groups
    )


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
