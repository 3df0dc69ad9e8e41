"""SLIC superpixels, inside one segment only."""

import numpy as np

from handwire_kernels.arrays import F64, I32, U8
from handwire_kernels.jit import jit

ROUNDS = 4
COMPACTNESS = 20.0  # the Lab distance that weighs as much as one grid step


@jit
def superpixels(lab: U8, inside: U8, step: int) -> tuple[I32, F64]:
    """Return each pixel's superpixel (-1 outside), and each one's x, y, L, a, b and area."""
    height, width = inside.shape
    across, down = -(-width // step), -(-height // step)
    owner = np.full((height, width), -1, np.int32)
    centres = np.zeros((across * down, 6))
    for round_index in range(ROUNDS + 1):
        sums = np.zeros_like(centres)
        for y in range(height):
            for x in range(width):
                if not inside[y, x]:
                    continue
                row, column = y // step, x // step
                pixel = (
                    float(x),
                    float(y),
                    float(lab[y, x, 0]),
                    float(lab[y, x, 1]),
                    float(lab[y, x, 2]),
                )
                best, least = row * across + column, np.inf
                if round_index:
                    for near_row in range(max(row - 1, 0), min(row + 2, down)):
                        for near_column in range(max(column - 1, 0), min(column + 2, across)):
                            near = near_row * across + near_column
                            distance = 0.0
                            for axis in range(5):
                                scale = COMPACTNESS / step if axis < 2 else 1.0
                                distance += ((pixel[axis] - centres[near, axis]) * scale) ** 2
                            if centres[near, 5] and distance < least:
                                best, least = near, distance
                owner[y, x] = best
                for axis in range(5):
                    sums[best, axis] += pixel[axis]
                sums[best, 5] += 1
        for index in range(len(sums)):
            for axis in range(5):
                sums[index, axis] /= max(sums[index, 5], 1.0)
        centres = sums
    return owner, centres
