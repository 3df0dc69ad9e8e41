"""The mask network's forward pass for calibration.

A back end cannot serve here: the weights change at every step, and `backprop` needs every map.
"""

from typing import Any

import numpy as np

from handwire.estimators.masks.network import LANES, MAX_DILATION, TILE
from handwire.training.masks.lanes import add_outer, add_scaled, load, load_tile, store, store_tile
from handwire_kernels.arrays import F32, U8, Array
from handwire_kernels.jit import jit
from handwire_kernels.mask_layout import INPUT_CHANNELS, INPUT_HEIGHT, INPUT_WIDTH
from handwire_kernels.network_layout import Network
from handwire_kernels.subroutine import subroutine

f32 = np.float32
BORDER = MAX_DILATION  # zeros around each map, so that no tap needs a bounds check
# A layer as the kernels take it. A map is the place of its first pixel, and the length of a row.
STEP = np.dtype(
    [
        (name, "<i4")
        for names in (
            "height width channels inputs side stride dilation rectified halved weights",
            "source source_row target target_row added added_row",
        )
        for name in names.split()
    ]
)


class ForwardPass:
    """Holds all maps in one flat array. Set `weights`, in their stored order, and call `run`."""

    def __init__(self, network: Network) -> None:
        shapes, places, floats = network.map_shapes(INPUT_HEIGHT, INPUT_WIDTH), [], 0
        for height, width, channels in shapes:
            row = (width + 2 * BORDER) * channels
            places.append((floats + BORDER * (row + channels), row))
            floats += -(-row * (height + 2 * BORDER) // LANES) * LANES
        steps, first_weight = [], 0
        for index, layer in enumerate(network.layers, start=1):
            inputs = shapes[layer.source][2]
            window = (layer.side, layer.stride, layer.dilation)
            options = (layer.activation, layer.enlarges_added, first_weight)
            added = places[layer.added] if layer.added else (0, 0)
            maps = (*places[layer.source], *places[index], *added)
            steps.append((*shapes[index], inputs, *window, *options, *maps))
            first_weight += (layer.side**2 * inputs + 1) * layer.channels
        self.steps = np.array(steps, STEP)
        self.weights, self.maps = _aligned(first_weight), _aligned(floats)

    def run(self, inputs: U8, is_hinted: bool) -> None:
        """`inputs` is the shrunk frame, with the forests' hint as its fourth channel."""
        _normalise(inputs.reshape(INPUT_HEIGHT, -1), is_hinted, self.maps)
        _convolve_all(self.steps, self.weights, self.maps)


def _aligned(floats: int) -> F32:
    """Return an array that starts on a cache line, where vectors load twice as fast."""
    roomy = np.zeros(floats + LANES, np.float32)
    return roomy[-roomy.ctypes.data // 4 % LANES :][:floats]


@jit
def _normalise(rows: U8, is_hinted: bool, maps: F32) -> None:
    for y in range(INPUT_HEIGHT):
        first = ((y + BORDER) * (INPUT_WIDTH + 2 * BORDER) + BORDER) * INPUT_CHANNELS
        for i in range(rows.shape[1]):
            value = f32(rows[y, i]) * f32(2 / 255) - f32(1)
            maps[np.uint64(first + i)] = value if is_hinted | (i % INPUT_CHANNELS < 3) else f32(0)


@jit
def _convolve_all(steps: Array, weights: F32, maps: F32) -> None:
    for step in steps:
        _convolve(step, weights, maps)


@subroutine
def _convolve(step: Any, weights: F32, maps: F32) -> None:
    """Convolve in blocks of TILE pixels by LANES channels."""
    inputs, channels, side = np.int64(step["inputs"]), np.int64(step["channels"]), step["side"]
    apart = inputs * step["stride"]  # between the inputs of neighbouring outputs
    source_row, dilation = step["source_row"], step["dilation"]
    block_weights = side * side * inputs * LANES
    biases = step["weights"] + block_weights * (channels // LANES)
    floor = f32(0 if step["rectified"] else -np.inf)
    for y in range(step["height"]):
        for block in range(channels // LANES):
            for x in range(0, step["width"], TILE):
                tile = load_tile(weights, biases + block * LANES, 0)
                weight_at = step["weights"] + block * block_weights
                for dy in range(-(side // 2), side // 2 + 1):
                    row = step["source"] + (y * step["stride"] + dy * dilation) * source_row
                    for dx in range(-(side // 2), side // 2 + 1):
                        first = row + x * apart + dx * dilation * inputs
                        for at in range(first, first + inputs):
                            tile = add_outer(tile, load(weights, weight_at), maps, at, apart)
                            weight_at += LANES
                target = step["target"] + y * step["target_row"] + x * channels + block * LANES
                unraised = f32(-np.inf) if step["added"] else floor
                store_tile(maps, target, channels, tile, unraised)
        if step["added"]:
            _add_row(step, y, floor, maps)


@subroutine
def _add_row(step: Any, y: int, floor: np.float32, maps: F32) -> None:
    """Add a row of another map, enlarged bilinearly if that map is half the size."""
    channels, width, halved = np.int64(step["channels"]), step["width"], step["halved"]
    far_y = min(max(y + (y & 1) * 2 - 1, 0), step["height"] - 1)
    near_row = step["added"] + (y >> halved) * step["added_row"]
    far_row = step["added"] + (far_y >> 1) * step["added_row"]
    target = step["target"] + y * step["target_row"]
    for x in range(width):
        near, far = (
            (x >> halved) * channels,
            (min(max(x + (x & 1) * 2 - 1, 0), width - 1) >> 1) * channels,
        )
        for lane in range(0, channels, LANES):
            sums = load(maps, target + x * channels + lane)
            sums = add_scaled(
                sums, load(maps, near_row + near + lane), f32(9 / 16 if halved else 1)
            )
            if halved:
                sums = add_scaled(sums, load(maps, near_row + far + lane), f32(3 / 16))
                sums = add_scaled(sums, load(maps, far_row + near + lane), f32(3 / 16))
                sums = add_scaled(sums, load(maps, far_row + far + lane), f32(1 / 16))
            store(maps, target + x * channels + lane, sums, floor)
