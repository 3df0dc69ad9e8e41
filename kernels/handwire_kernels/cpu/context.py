"""The context network. Twin of `cuda/context.cu`."""

import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from handwire_kernels.arrays import F32, U8, Array
from handwire_kernels.color_layout import ForestPool
from handwire_kernels.context_layout import (
    ANSWERS,
    BORDER,
    CELLS_ACROSS,
    CELLS_DOWN,
    INPUT_CHANNELS,
    INPUT_HEIGHT,
    INPUT_WIDTH,
    LANES,
    SAMPLES,
    TILE,
    ContextMaps,
    ContextNetwork,
    plan,
)
from handwire_kernels.cpu.color import TableKernel
from handwire_kernels.cpu.edges import refine
from handwire_kernels.cpu.lanes import add_outer, add_scaled, load, load_tile, store, store_tile
from handwire_kernels.cpu.light import hsv_histogram, nearest
from handwire_kernels.jit import jit
from handwire_kernels.subroutine import subroutine

f32, u32, u64 = np.float32, np.uint32, np.uint64
MAX_THREADS = 8
CACHE_LINE = 16  # floats
NO_HINT = np.empty((0, 0), np.uint8)


@dataclass(frozen=True)
class Answers:
    cells: F32  # (CELLS_DOWN, CELLS_ACROSS, ANSWERS): a view of the network's last map


class NetworkKernel:
    """The network alone, step by step, as training also needs it."""

    def __init__(self, network: ContextNetwork) -> None:
        self.steps, floats = plan(network.layers)
        self.weights = _aligned(len(network.weights))
        self.weights[:] = network.weights
        self.maps = _aligned(floats)
        start, row, channels = self.steps[["target", "target_row", "channels"]][-1].tolist()
        rows = self.maps[start : start + CELLS_DOWN * row].reshape(CELLS_DOWN, -1, channels)
        self._answers = Answers(rows[:, :CELLS_ACROSS, :ANSWERS])

    def load(self, bgr: U8) -> None:
        self._shrunk = _shrink(_as_rows(bgr))

    def shrunk(self) -> U8:
        """The frame as the network sees it: (INPUT_HEIGHT, INPUT_WIDTH, 3)."""
        return self._shrunk

    def forward(self, shrunk: U8, hint: U8 | None) -> None:
        _normalise(shrunk, NO_HINT if hint is None else hint, self.maps)
        _convolve_all(self.steps, self.weights, self.maps)

    def segment(self, hint: U8 | None) -> Answers:
        """`hint` is the colour forests' probability for the shrunk frame."""
        self.forward(self._shrunk, hint)
        return self._answers


class FrameKernel:
    """The whole context stage. The frames of a batch share the cores."""

    def __init__(self, network: ContextNetwork, pool: ForestPool | None) -> None:
        self._network = network
        self._idle = [NetworkKernel(network)]  # one for each thread that has run at once
        self._forests = (pool, TableKernel(pool.tables)) if pool else None
        self._fusing = threading.Lock()
        self._threads = ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MAX_THREADS))

    def segment(self, frames: Sequence[U8]) -> Iterator[ContextMaps]:
        return self._threads.map(self._one, frames) if len(frames) > 1 else map(self._one, frames)

    def _one(self, frame: U8) -> ContextMaps:
        try:
            network = self._idle.pop()
        except IndexError:
            network = NetworkKernel(self._network)
        bgr = np.ascontiguousarray(frame)
        network.load(bgr)
        shrunk = network.shrunk()
        maps = refine(_as_rows(bgr), shrunk, network.segment(self._hint(shrunk)).cells)
        self._idle.append(network)
        return maps

    def _hint(self, shrunk: U8) -> U8 | None:
        if not self._forests:
            return None
        pool, kernel = self._forests
        chosen = nearest(pool.histograms, hsv_histogram(shrunk), len(pool.weights))
        with self._fusing:
            return kernel.fuse(shrunk, chosen, pool.weights)


def _as_rows(bgr: U8) -> U8:
    """(h, 3 * w), and always read-only, or Numba would compile again for a frame that is."""
    rows = np.ascontiguousarray(bgr).reshape(len(bgr), -1)
    rows.flags.writeable = False
    return rows


def _aligned(floats: int) -> F32:
    """A vector that straddles two cache lines loads at half the speed."""
    roomy = np.zeros(floats + CACHE_LINE, np.float32)
    return roomy[-roomy.ctypes.data // 4 % CACHE_LINE :][:floats]


@jit
def _shrink(rows: U8) -> U8:
    """Unsigned indices, here and below, skip Numba's wrap-around test."""
    height, width = rows.shape[0], rows.shape[1] // 3
    shrunk = np.empty((INPUT_HEIGHT, INPUT_WIDTH, 3), np.uint8)
    columns, sums = np.empty(SAMPLES * INPUT_WIDTH, np.uint32), np.empty(3 * width, np.uint16)
    for i in range(len(columns)):
        columns[i] = 3 * ((2 * i + 1) * width // (2 * len(columns)))
    for y in range(INPUT_HEIGHT):
        for i in range(len(sums)):  # whole rows, which vectorise
            total = u32(0)
            for sample in range(SAMPLES):
                row = (2 * (SAMPLES * y + sample) + 1) * height // (2 * SAMPLES * INPUT_HEIGHT)
                total += rows[u64(row), u64(i)]
            sums[u64(i)] = total
        for x in range(INPUT_WIDTH):
            blue = green = red = u32(SAMPLES**2 // 2)
            for sample in range(SAMPLES):
                at = u64(columns[u64(SAMPLES * x + sample)])
                blue, green, red = (
                    blue + sums[at],
                    green + sums[at + u64(1)],
                    red + sums[at + u64(2)],
                )
            shrunk[y, x, 0] = u32(blue) // u32(SAMPLES**2)
            shrunk[y, x, 1] = u32(green) // u32(SAMPLES**2)
            shrunk[y, x, 2] = u32(red) // u32(SAMPLES**2)
    return shrunk


@jit
def _normalise(shrunk: U8, hint: U8, maps: F32) -> None:
    pixels = np.empty(INPUT_WIDTH * INPUT_CHANNELS, np.uint8)
    for y in range(INPUT_HEIGHT):
        for x in range(INPUT_WIDTH):
            for channel in range(3):
                pixels[INPUT_CHANNELS * x + channel] = shrunk[y, x, channel]
            pixels[INPUT_CHANNELS * x + 3] = hint[y, x] if hint.size else 0
        first = ((y + BORDER) * (INPUT_WIDTH + 2 * BORDER) + BORDER) * INPUT_CHANNELS
        for i in range(len(pixels)):
            is_given = (hint.size > 0) | (i % INPUT_CHANNELS < 3)
            maps[u64(first + i)] = f32(pixels[i]) * f32(2 / 255) - f32(1) if is_given else f32(0)


@jit
def _convolve_all(steps: Array, weights: F32, maps: F32) -> None:
    for step in steps:
        _convolve(step, weights, maps)


@subroutine
def _convolve(step: Any, weights: F32, maps: F32) -> None:
    """TILE pixels by LANES channels at a time."""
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
