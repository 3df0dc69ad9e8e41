"""Runs of cells along a row: far fewer than the cells, so grouping them is cheap."""

import numpy as np

from handwire_kernels.arrays import I64
from handwire_kernels.subroutine import subroutine

# A table of runs has these columns, and is in reading order.
ROW, FIRST, LAST = range(3)


@subroutine
def first_within(runs: I64, index: int, cells: int) -> int:
    """Return the first run that is at most `cells` rows above this one."""
    first = index
    while first and runs[index, ROW] - runs[first - 1, ROW] <= cells:
        first -= 1
    return first


@subroutine
def are_within(runs: I64, one: int, other: int, cells: int) -> bool:
    """Tell whether two runs' columns come that near. Neighbours are 1 apart."""
    return bool(
        runs[one, FIRST] - cells <= runs[other, LAST]
        and runs[other, FIRST] - cells <= runs[one, LAST]
    )


@subroutine
def connected(runs: I64) -> I64:
    """Return the first run of each run's blob. Cells that meet at a corner are connected."""
    parents = np.empty(len(runs), np.int64)
    for index in range(len(runs)):
        root = parents[index] = index
        for other in range(first_within(runs, index, 1), index):
            if are_within(runs, index, other, 1):
                while parents[other] != other:
                    other = parents[other]
                root, later = min(root, other), max(root, other)
                parents[later] = root
    for index in range(len(runs)):
        parents[index] = parents[parents[index]]
    return parents
