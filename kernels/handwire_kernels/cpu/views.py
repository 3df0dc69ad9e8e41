"""Seeds and view sampling. Twin of `mark_seeds` and `sample_view` in `cuda/depth.cu`."""

from typing import Any

import numpy as np

from handwire_kernels.arrays import F32, I8, U16, Array, Bool
from handwire_kernels.cpu.network import NetworkArrays, run_network, scratch
from handwire_kernels.jit import jit
from handwire_kernels.pose_layout import (
    BULGE_MM,
    FAR,
    FARTHEST_MM,
    MIN_BULGES,
    NEAREST_MM,
    RING_MM,
    SEED_SPACING_MM,
)

f32, u64 = np.float32, np.uint64
# Half a ring, in 64ths.
RING = ((64, 0), (55, 32), (32, 55), (0, 64), (-32, 55), (-55, 32))


@jit
def mark_seeds(depth_mm: U16, focal: int, stride: int) -> Bool:
    frames, height, width = depth_mm.shape
    seeds = np.zeros((frames, height // stride, width // stride), np.bool_)
    for frame, row, column in np.ndindex(seeds.shape):
        y, x = row * stride + stride // 2, column * stride + stride // 2
        depth = np.int64(depth_mm[frame, y, x])
        if not NEAREST_MM <= depth <= FARTHEST_MM:
            continue
        spacing = max(1, (SEED_SPACING_MM * focal + depth * stride // 2) // (depth * stride))
        if row % spacing or column % spacing:
            continue
        radius = RING_MM * focal // depth
        bulges = 0
        for across, down in RING:
            dx, dy = across * radius >> 6, down * radius >> 6
            # Inverse depth is linear on any plane, so a tilted desk does not bulge.
            ends = _inverse(depth_mm, frame, x + dx, y + dy) + _inverse(
                depth_mm, frame, x - dx, y - dy
            )
            bulges += int(ends < f32(2) / f32(depth + BULGE_MM))
        seeds[frame, row, column] = bulges >= MIN_BULGES
    return seeds


@jit
def _inverse(depth_mm: U16, frame: int, x: int, y: int) -> np.float32:
    if 0 <= x < depth_mm.shape[2] and 0 <= y < depth_mm.shape[1] and depth_mm[frame, y, x]:
        return f32(1) / f32(depth_mm[frame, y, x])
    return f32(0)


@jit
def sample_view(depth_mm: U16, camera: F32, view: Any, side: int, step_mm: float, out: I8) -> None:
    """Fill the flat `out` with a side x side grid."""
    _, height, width = depth_mm.shape
    pixels = depth_mm[view["frame"]].reshape(-1)
    centre, right, down, distance = view["centre"], view["right"], view["down"], view["distance"]
    cx, cy, cz, rx, ry, rz = centre[0], centre[1], centre[2], right[0], right[1], right[2]
    dx, dy, dz = down[0], down[1], down[2]
    fx, fy, left, top = camera[0], camera[1], camera[2] + f32(0.5), camera[3] + f32(0.5)
    middle, step = f32(side - 1) * f32(0.5), f32(step_mm)
    for row in range(side):
        v = (f32(row) - middle) * step
        for column in range(side):
            u = (f32(column) - middle) * step
            inverse = f32(1) / (cz + v * dz + u * rz)
            x = (cx + v * dx + u * rx) * inverse * fx + left
            y = (cy + v * dy + u * ry) * inverse * fy + top
            inside = (inverse > 0) & (x >= 0) & (x < f32(width)) & (y >= 0) & (y < f32(height))
            depth = pixels[u64(np.int32(y) * width + np.int32(x) if inside else 0)]
            behind = (f32(depth) * inverse - f32(1)) * distance
            behind = behind if inside & (depth > 0) & (behind < f32(FAR)) else f32(FAR)
            out[u64(row * side + column)] = np.int32(max(behind, f32(-FAR)) + f32(FAR + 0.5)) - FAR


@jit
def sample_views(depth_mm: U16, camera: F32, views: Array, side: int, step_mm: float) -> I8:
    grids = np.empty((len(views), side * side), np.int8)
    for index in range(len(views)):
        sample_view(depth_mm, camera, views[index], side, step_mm, grids[index])
    return grids


@jit
def grid_inputs(grid: I8, inputs: F32) -> None:
    for i in range(len(grid)):
        inputs[i] = f32(FAR - grid[i]) * f32(1 / FAR)


@jit
def inspect_grids(grids: I8, network: NetworkArrays) -> F32:
    values, sums, rows = scratch()
    answers = np.empty((len(grids), network[0][-1]), np.float32)
    for index in range(len(grids)):
        grid_inputs(grids[index], values)
        run_network(network, values, sums, rows)
        for j in range(answers.shape[1]):
            answers[index, j] = values[j]
    return answers
