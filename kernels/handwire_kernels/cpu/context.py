"""The context network and the refinement of its edges. Twin of `cuda/context.cu`."""

from typing import Any

import numpy as np

from handwire_kernels.arrays import F32, U8, Array
from handwire_kernels.context_layout import (
    ANSWERS,
    BORDER,
    CELLS_ACROSS,
    CELLS_DOWN,
    HAND,
    INPUT_CHANNELS,
    INPUT_HEIGHT,
    INPUT_WIDTH,
    LANES,
    SAMPLES,
    SLOPES,
    SURE,
    TILE,
    ContextMaps,
    ContextNetwork,
    plan,
)
from handwire_kernels.cpu.lanes import add_scaled, load, store
from handwire_kernels.jit import jit

f32, u64 = np.float32, np.uint64
CACHE_LINE = 16  # floats
NO_HINT = np.empty((0, 0), np.uint8)


class NetworkKernel:
    def __init__(self, network: ContextNetwork) -> None:
        self.steps, floats = plan(network.layers)
        self.weights = _aligned(len(network.weights))
        self.weights[:] = network.weights
        self.maps = _aligned(floats)

    def load(self, bgr: U8) -> None:
        self._bgr = np.ascontiguousarray(bgr)
        self._shrunk = _shrink(self._bgr)

    def shrunk(self) -> U8:
        return self._shrunk

    def forward(self, shrunk: U8, hint: U8 | None) -> None:
        _normalise(shrunk, NO_HINT if hint is None else hint, self.maps)
        _convolve_all(self.steps, self.weights, self.maps)

    def segment(self, hint: U8 | None) -> ContextMaps:
        self.forward(self._shrunk, hint)
        cells, lines = _read_cells(self.steps[-1], self.maps)
        return ContextMaps(cells, _refine(self._bgr, cells, lines))


def _aligned(floats: int) -> F32:
    """A vector that straddles two cache lines loads at half the speed."""
    roomy = np.zeros(floats + CACHE_LINE, np.float32)
    return roomy[-roomy.ctypes.data // 4 % CACHE_LINE :][:floats]


@jit
def _shrink(bgr: U8) -> U8:
    height, width, _ = bgr.shape
    shrunk = np.empty((INPUT_HEIGHT, INPUT_WIDTH, 3), np.uint8)
    across, down = SAMPLES * INPUT_WIDTH, SAMPLES * INPUT_HEIGHT
    columns = (3 * ((2 * np.arange(across) + 1) * width // (2 * across))).astype(np.uint32)
    rows, sums = bgr.reshape(height, -1), np.empty(3 * width, np.uint16)
    for y in range(INPUT_HEIGHT):
        sums[:] = 0
        for sample in range(SAMPLES * y, SAMPLES * (y + 1)):  # whole rows, which vectorise
            row = rows[(2 * sample + 1) * height // (2 * down)]
            for i in range(len(row)):
                sums[i] += row[i]
        for x in range(INPUT_WIDTH):
            for channel in range(3):
                total = np.uint32(SAMPLES**2 // 2)
                for sample in range(SAMPLES):
                    total += sums[columns[SAMPLES * x + sample] + np.uint32(channel)]
                shrunk[y, x, channel] = total // np.uint32(SAMPLES**2)
    return shrunk


@jit
def _normalise(shrunk: U8, hint: U8, maps: F32) -> None:
    for y in range(INPUT_HEIGHT):
        row = maps[((y + BORDER) * (INPUT_WIDTH + 2 * BORDER) + BORDER) * INPUT_CHANNELS :]
        for x in range(INPUT_WIDTH):
            for channel in range(3):
                row[INPUT_CHANNELS * x + channel] = f32(shrunk[y, x, channel]) * f32(2 / 255) - f32(
                    1
                )
            row[INPUT_CHANNELS * x + 3] = (
                f32(hint[y, x]) * f32(2 / 255) - f32(1) if hint.size else f32(0)
            )


@jit
def _convolve_all(steps: Array, weights: F32, maps: F32) -> None:
    for step in steps:
        _convolve(step, weights, maps)


@jit
def _convolve(step: Any, weights: F32, maps: F32) -> None:
    """TILE pixels by LANES channels at a time. Unsigned indices skip Numba's wrap-around test."""
    inputs, channels, side = np.int64(step["inputs"]), np.int64(step["channels"]), step["side"]
    apart = inputs * step["stride"]  # between the inputs of neighbouring outputs
    source_row, dilation = step["source_row"], step["dilation"]
    block_weights = side * side * inputs * LANES
    biases = step["weights"] + block_weights * (channels // LANES)
    floor = f32(0 if step["rectified"] else -np.inf)
    for y in range(step["height"]):
        for block in range(channels // LANES):
            bias = load(weights, biases + block * LANES)
            for x in range(0, step["width"], TILE):
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = bias
                weight_at = step["weights"] + block * block_weights
                for dy in range(-(side // 2), side // 2 + 1):
                    row = step["source"] + (y * step["stride"] + dy * dilation) * source_row
                    for dx in range(-(side // 2), side // 2 + 1):
                        first = row + x * apart + dx * dilation * inputs
                        for at in range(first, first + inputs):
                            weight = load(weights, weight_at)
                            weight_at += LANES
                            s0 = add_scaled(s0, weight, maps[u64(at)])
                            s1 = add_scaled(s1, weight, maps[u64(at + apart)])
                            s2 = add_scaled(s2, weight, maps[u64(at + 2 * apart)])
                            s3 = add_scaled(s3, weight, maps[u64(at + 3 * apart)])
                            s4 = add_scaled(s4, weight, maps[u64(at + 4 * apart)])
                            s5 = add_scaled(s5, weight, maps[u64(at + 5 * apart)])
                            s6 = add_scaled(s6, weight, maps[u64(at + 6 * apart)])
                            s7 = add_scaled(s7, weight, maps[u64(at + 7 * apart)])
                target = step["target"] + y * step["target_row"] + x * channels + block * LANES
                unraised = f32(-np.inf) if step["added"] else floor
                for i, sums in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                    store(maps, target + i * channels, sums, unraised)
        if step["added"]:
            _add_row(step, y, floor, maps)


@jit
def _add_row(step: Any, y: int, floor: np.float32, maps: F32) -> None:
    """Bilinear where the added map is half the size."""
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


@jit
def _read_cells(last: Any, maps: F32) -> tuple[F32, F32]:
    """The answers, and each cell's logit as a line in 8-bit colour: 3 slopes, then an offset."""
    cells = np.empty((CELLS_DOWN, CELLS_ACROSS, ANSWERS), np.float32)
    lines = np.empty((CELLS_DOWN, CELLS_ACROSS, 4), np.float32)
    input_row = (INPUT_WIDTH + 2 * BORDER) * INPUT_CHANNELS
    for y in range(CELLS_DOWN):
        for x in range(CELLS_ACROSS):
            at = last["target"] + y * last["target_row"] + x * last["channels"]
            for answer in range(ANSWERS):
                cells[y, x, answer] = maps[u64(at + answer)]
            offset = cells[y, x, HAND]
            for channel in range(3):
                top = (2 * y + BORDER) * input_row + (2 * x + BORDER) * INPUT_CHANNELS + channel
                total = maps[u64(top)] + maps[u64(top + INPUT_CHANNELS)]
                total += maps[u64(top + input_row)] + maps[u64(top + input_row + INPUT_CHANNELS)]
                slope = cells[y, x, SLOPES + channel]
                lines[y, x, channel] = slope * f32(2 / 255)
                offset -= slope * (total * f32(0.25) + f32(1))
            lines[y, x, 3] = offset
    return cells, lines


@jit
def _spans(pixels: int, cells: int) -> tuple[Array, F32]:
    """Where each span starts (span i lies between cells i - 1 and i), and pixels' shares of i."""
    starts = np.full(cells + 2, pixels, np.int64)
    shares = np.empty(pixels, np.float32)
    for pixel in range(pixels - 1, -1, -1):
        span, rest = divmod((2 * pixel + 1) * cells + pixels, 2 * pixels)
        starts[span], shares[pixel] = pixel, f32(rest) / f32(2 * pixels)
    for span in range(cells, -1, -1):
        starts[span] = min(starts[span], starts[span + 1])
    return starts, shares


@jit
def _refine(bgr: U8, cells: F32, lines: F32) -> U8:
    height, width, _ = bgr.shape
    is_hand = np.zeros((height, width), np.uint8)
    rows, down = _spans(height, CELLS_DOWN)
    columns, across = _spans(width, CELLS_ACROSS)
    first, step = np.empty(4, np.float32), np.empty(4, np.float32)
    for j in range(CELLS_DOWN + 1):
        top, bottom = max(j - 1, 0), min(j, CELLS_DOWN - 1)
        for i in range(CELLS_ACROSS + 1):
            left, right = max(i - 1, 0), min(i, CELLS_ACROSS - 1)
            logits = (
                cells[top, left, HAND],
                cells[top, right, HAND],
                cells[bottom, left, HAND],
                cells[bottom, right, HAND],
            )
            if max(logits) < -SURE:
                continue
            for y in range(rows[j], rows[j + 1]):
                if min(logits) > SURE:
                    for x in range(columns[i], columns[i + 1]):
                        is_hand[u64(y), u64(x)] = 1
                    continue
                for k in range(4):
                    first[k] = lines[top, left, k] + down[y] * (
                        lines[bottom, left, k] - lines[top, left, k]
                    )
                    step[k] = (
                        lines[top, right, k]
                        + down[y] * (lines[bottom, right, k] - lines[top, right, k])
                        - first[k]
                    )
                for x in range(columns[i], columns[i + 1]):
                    share = across[u64(x)]
                    logit = first[3] + share * step[3]
                    for k in range(3):
                        logit += (first[k] + share * step[k]) * f32(bgr[u64(y), u64(x), k])
                    is_hand[u64(y), u64(x)] = logit > 0
    return is_hand
