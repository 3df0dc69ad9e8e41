"""Gradients of the mask network on the CPU, so that adapting it needs no PyTorch."""

from typing import Any

import numpy as np

from handwire.estimators.masks.network import LANES, TILE
from handwire.training.masks.lanes import add_outer, add_scaled, load, load_tile, store, store_tile
from handwire_kernels.arrays import F32, Array
from handwire_kernels.jit import jit

f32, u64 = np.float32, np.uint64


@jit
def transposed(steps: Array, weights: F32) -> F32:
    """Reorder each layer's filters as (taps, channels, inputs), in which gradients flow back."""
    result = np.zeros_like(weights)
    for step in steps:
        taps, inputs, channels = step["side"] ** 2, step["inputs"], step["channels"]
        span = slice(step["weights"], step["weights"] + taps * inputs * channels)
        forward = weights[span].reshape(channels // LANES, taps, inputs, LANES)
        result[span] = forward.transpose(1, 0, 3, 2).copy().reshape(-1)
    return result


@jit
def backpropagate(steps: Array, flipped: F32, maps: F32, deltas: F32, gradient: F32) -> None:
    """Add to the weights' `gradient`. The first layer is left as it is.

    `maps` is as a forward pass left it. `deltas` is laid out alike, and is zero except in the last
    map, which holds the loss's gradient.
    """
    for index in range(len(steps) - 1, 0, -1):
        step = steps[index]
        inputs, channels, side = int(step["inputs"]), int(step["channels"]), step["side"]
        biases = gradient[step["weights"] + side * side * inputs * channels :]
        for y in range(step["height"]):
            target = step["target"] + y * step["target_row"]
            if step["rectified"]:
                for at in range(target, target + step["width"] * channels):
                    deltas[u64(at)] = deltas[u64(at)] if maps[u64(at)] > 0 else f32(0)
            for at in range(0, step["width"] * channels, LANES):
                total = add_scaled(load(biases, at % channels), load(deltas, target + at), f32(1))
                store(biases, at % channels, total, f32(-np.inf))
            if step["added"]:
                _spread_row(step, y, deltas)
            if inputs % LANES:  # it reads the frame itself
                continue
            apart = inputs * step["stride"]
            for tap in range(side * side):
                dy, dx = (
                    (tap // side - side // 2) * step["dilation"],
                    (tap % side - side // 2) * step["dilation"],
                )
                source = (
                    step["source"] + (y * step["stride"] + dy) * step["source_row"] + dx * inputs
                )
                for block in range(0, channels, LANES):
                    first = step["weights"] + (block * side * side + tap * LANES) * inputs
                    for i in range(0, inputs, TILE):
                        _tile(
                            gradient,
                            first + i * LANES,
                            LANES,
                            deltas,
                            target + block,
                            channels,
                            maps,
                            source + i,
                            apart,
                            1,
                            step["width"],
                        )
                for block in range(0, inputs, LANES):
                    first = step["weights"] + tap * channels * inputs + block
                    for x in range(0, step["width"], TILE):
                        _tile(
                            deltas,
                            source + x * apart + block,
                            apart,
                            flipped,
                            first,
                            inputs,
                            deltas,
                            target + x * channels,
                            1,
                            channels,
                            channels,
                        )


@jit
def _tile(
    sums: F32, sum_at: int, sums_apart: int,
    vectors: F32, vector_at: int, vector_step: int,
    scales: F32, scale_at: int, scale_step: int, scales_apart: int,
    count: int,
) -> None:  # fmt: skip
    """To each of TILE vectors of sums, add `count` vectors, each with a scale of its own."""
    tile = load_tile(sums, sum_at, sums_apart)
    for k in range(count):
        vector = load(vectors, vector_at + k * vector_step)
        tile = add_outer(tile, vector, scales, scale_at + k * scale_step, scales_apart)
    store_tile(sums, sum_at, sums_apart, tile, f32(-np.inf))


@jit
def _spread_row(step: Any, y: int, deltas: F32) -> None:
    """Pass a row's gradient to the map that was added to it."""
    channels, halved = np.int64(step["channels"]), step["halved"]
    for x in range(step["width"]):
        for corner in range(4 if halved else 1):
            row = min(max(y + (corner >> 1) * ((y & 1) * 2 - 1), 0), step["height"] - 1) >> halved
            column = min(max(x + (corner & 1) * ((x & 1) * 2 - 1), 0), step["width"] - 1) >> halved
            share = f32((9, 3, 3, 1)[corner] / 16 if halved else 1)
            for lane in range(0, channels, LANES):
                delta = load(deltas, step["target"] + y * step["target_row"] + x * channels + lane)
                at = step["added"] + row * step["added_row"] + column * channels + lane
                store(deltas, at, add_scaled(load(deltas, at), delta, share), f32(-np.inf))
