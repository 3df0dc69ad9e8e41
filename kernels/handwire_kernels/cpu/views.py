"""Seeds and view sampling. Twin of `mark_seeds` and `sample_view` in `cuda/depth.cu`."""

import numpy as np

from handwire_kernels.arrays import F32, I8, U16, Array, Bool
from handwire_kernels.cpu.dense import NetworkArrays, run_network, scratch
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
from handwire_kernels.subroutine import subroutine

f32, u32, u64 = np.float32, np.uint32, np.uint64
# Half a ring, in 64ths.
RING = ((64, 0), (55, 32), (32, 55), (0, 64), (-32, 55), (-55, 32))


@jit
def mark_seeds(depth_mm: U16, focal: int, stride: int) -> Bool:
    frames, height, width = depth_mm.shape
    seeds = np.zeros((frames, height // stride, width // stride), np.bool_)
    # Division is slow, and few cells pass: tabulate what the first tests need.
    spacings = np.empty(FARTHEST_MM + 1, np.uint32)
    for depth in range(NEAREST_MM, FARTHEST_MM + 1):
        spacings[depth] = max(
            1, int((SEED_SPACING_MM * focal + depth * stride // 2) / (depth * stride))
        )
    suits_row = np.empty(spacings[NEAREST_MM] + 1, np.bool_)
    for frame in range(frames):
        for row in range(seeds.shape[1]):
            for spacing in range(1, len(suits_row)):
                suits_row[spacing] = u32(row) % u32(spacing) == 0
            for column in range(seeds.shape[2]):
                y, x = row * stride + stride // 2, column * stride + stride // 2
                depth = depth_mm[u64(frame), u64(y), u64(x)]
                if not (NEAREST_MM <= depth <= FARTHEST_MM and suits_row[spacings[depth]]):
                    continue
                if u32(column) % spacings[depth]:
                    continue
                radius, bulges = RING_MM * focal // depth, 0
                for across, down in RING:
                    dx, dy = across * radius >> 6, down * radius >> 6
                    # Inverse depth is linear on any plane, so a tilted desk does not bulge.
                    ends = _inverse(depth_mm, frame, x + dx, y + dy)
                    ends += _inverse(depth_mm, frame, x - dx, y - dy)
                    bulges += int(ends < f32(2) / f32(depth + BULGE_MM))
                seeds[frame, row, column] = bulges >= MIN_BULGES
    return seeds


@subroutine
def _inverse(depth_mm: U16, frame: int, x: int, y: int) -> np.float32:
    if 0 <= x < depth_mm.shape[2] and 0 <= y < depth_mm.shape[1] and depth_mm[frame, y, x]:
        return f32(1) / f32(depth_mm[frame, y, x])
    return f32(0)


@jit
def sample_views(
    pixels: U16, width: int, camera: F32, views: Array, side: int, step_mm: float
) -> I8:
    """Return a flat grid for each view. `pixels` has a row for each frame.

    Reading has a loop to itself, so that the other loops vectorise.
    """
    height = pixels.shape[1] // width
    fx, fy, left, top = camera[0], camera[1], camera[2] + f32(0.5), camera[3] + f32(0.5)
    cells, middle, step = side * side, f32(side - 1) * f32(0.5), f32(step_mm)
    us, vs, inverses = (
        np.empty(cells, np.float32),
        np.empty(cells, np.float32),
        np.empty(cells, np.float32),
    )
    places, depths = np.empty(cells, np.uint32), np.empty(cells, np.uint16)
    for row in range(side):
        for column in range(side):
            us[u64(row * side + column)] = (f32(column) - middle) * step
            vs[u64(row * side + column)] = (f32(row) - middle) * step
    grids = np.empty((len(views), cells), np.int8)
    for index in range(len(views)):
        view = views[index]
        centre, right, down, distance = (
            view["centre"],
            view["right"],
            view["down"],
            view["distance"],
        )
        cx, cy, cz, rx, ry, rz = centre[0], centre[1], centre[2], right[0], right[1], right[2]
        dx, dy, dz = down[0], down[1], down[2]
        for i in range(cells):
            u, v = us[i], vs[i]
            inverse = f32(1) / (cz + v * dz + u * rz)
            x = (cx + v * dx + u * rx) * inverse * fx + left
            y = (cy + v * dy + u * ry) * inverse * fy + top
            inside = (
                (inverse > f32(0))
                & (x >= f32(0))
                & (x < f32(width))
                & (y >= f32(0))
                & (y < f32(height))
            )
            places[i] = np.int32(y) * width + np.int32(x) if inside else 0
            inverses[i] = inverse if inside else f32(0)
        frame = u64(view["frame"])
        for i in range(cells):
            depths[i] = pixels[frame, places[i]]
        for i in range(cells):
            behind = (f32(depths[i]) * inverses[i] - f32(1)) * distance
            is_near = (inverses[i] > f32(0)) & (depths[i] > 0) & (behind < f32(FAR))
            behind = behind if is_near else f32(FAR)
            grids[index, i] = np.int32(max(behind, f32(-FAR)) + f32(FAR + 0.5)) - FAR
    return grids


@subroutine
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
