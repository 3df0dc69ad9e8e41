"""Groups the mask network's cells into at most two hands.

Runs of cells make blobs. A blob is one *piece*, or two if it holds both sides, and pieces of one
side that lie close make a *group*. It is all compiled, so that it does not hold the GIL.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from handwire.estimators.masks.runs import FIRST, LAST, ROW, are_within, connected, first_within
from handwire_kernels.arrays import F32, F64, I64, U8
from handwire_kernels.jit import jit
from handwire_kernels.mask_layout import CELLS_ACROSS, CELLS_DOWN
from handwire_kernels.subroutine import subroutine

MIN_PIECE_CELLS = 6
MIN_HAND_CELLS = 20  # about 0.2% of the frame
MIN_CONFIDENCE = 0.7
WARY_CONFIDENCE = 0.8  # for a new hand in a scene that the model has not been shown
MIN_OVERLAP = 0.3  # with a hand of the last frame, for a group not to be new
SURE_SIDE = 1.5  # logit
MEMORY = 2.0  # the logit that a cell gets from its side a frame ago, where two hands may touch
MIN_SECOND_SIDE = 0.1  # of a piece, for it to be two hands that touch
MIN_HAND_SHARE = 0.1  # of a piece, for it to be more than a forearm
JOINING_CELLS = 6  # bridges a bracelet or a held tool
CROSSING_CELLS = 16  # bridges the other arm, between a hand and a forearm that has none

LEANS_RIGHT = 3  # a further column of the runs: a run ends where this changes
# What is summed over the cells of a run, and so of a blob, a piece or a group.
AREA, LEFTNESS, PROBABILITY, SURE_LEFTS, SURE_RIGHTS, ON_FIRST, ON_SECOND = range(7)
LEFT_HAND, RIGHT_HAND = 7, 8  # cells of that side which are not forearm
SUMS = 9


class Region(NamedTuple):
    """Lengths are in cells."""

    leftness: float
    confidence: float
    x: float  # on the hand itself
    y: float
    mean_x: float
    mean_y: float
    xx: float  # covariances
    xy: float
    yy: float

    def placement(self, cell_width: float, cell_height: float) -> tuple[tuple[float, float], float]:
        """Return the centre and tilt of the region's ellipse, in pixels and radians."""
        spread = self.xx * cell_width**2 - self.yy * cell_height**2
        tilt = 0.5 * math.atan2(2 * self.xy * cell_width * cell_height, spread)
        return (
            (self.mean_x + 0.5) * cell_width,
            (self.mean_y + 0.5) * cell_height,
        ), -tilt % math.pi


REGION_FIELDS = len(Region._fields)


@dataclass(frozen=True)
class Grouping:
    regions: list[Region]  # the largest first
    # i + 1 on the cells of region i and their free neighbours, into which its edge may fall
    owners: U8


NO_HANDS = Grouping([], np.zeros((CELLS_DOWN, CELLS_ACROSS), np.uint8))


def find_regions(logits: F32, earlier: Grouping, new_floor: float) -> Grouping:
    """Group a frame's cells. A hand that the last frame lacked needs a confidence of `new_floor`.

    `earlier` is the last frame's grouping. It can keep a hand or part two, but never adds a cell.
    """
    pull = 0.0
    if len(earlier.regions) == 2:
        pull = MEMORY if earlier.regions[0].leftness > earlier.regions[1].leftness else -MEMORY
    owners = np.zeros((CELLS_DOWN, CELLS_ACROSS), np.uint8)
    regions = _find(logits, earlier.owners, pull, new_floor, owners)
    return Grouping([Region(*row) for row in regions.tolist()], owners)


@jit
def _find(logits: F32, earlier: U8, pull: float, new_floor: float, owners: U8) -> F64:
    runs, sums = _runs(logits, earlier, pull)
    groups, leftness = _joined(runs, sums, _pieces(runs, sums))
    totals = _totals(sums, groups)
    chosen, regions = np.empty(2, np.int64), np.empty((2, REGION_FIELDS), np.float64)
    count = 0
    for group in _largest_first(totals):
        area = totals[group, AREA]
        confidence = totals[group, PROBABILITY] / area
        overlap = max(totals[group, ON_FIRST], totals[group, ON_SECOND]) / area
        floor = min(MIN_CONFIDENCE, new_floor) if overlap > MIN_OVERLAP else new_floor
        if area < MIN_HAND_CELLS or confidence < floor:
            continue
        # A smaller hand of the same side is likelier a mistake than a second hand.
        if count and leftness[group] * math.copysign(1.0, regions[0, 0]) >= SURE_SIDE:
            continue
        chosen[count] = group
        regions[count, 0], regions[count, 1] = leftness[group], confidence
        _measure(runs, groups, group, logits, regions[count, 2:])
        count += 1
        if count == 2:
            break
    for margin in range(2):
        for index in range(count):
            _claim(runs, groups, chosen[index], margin, index + 1, owners)
    return regions[:count]


@subroutine
def _runs(logits: F32, earlier: U8, pull: float) -> tuple[I64, F64]:
    """Return the runs of hand cells, and the sums over each.

    `pull` is added to the leftness of cells that the first earlier hand reached, and taken from
    that of cells which the second reached.
    """
    cells = 0
    for y in range(CELLS_DOWN):
        for x in range(CELLS_ACROSS):
            cells += logits[0, y, x] > 0
    runs, sums = np.empty((cells, 4), np.int64), np.empty((cells, SUMS), np.float64)
    run = -1
    for y in range(CELLS_DOWN):
        is_open = False
        for x in range(CELLS_ACROSS):
            if not logits[0, y, x] > 0:
                is_open = False
                continue
            left, on_first, on_second = logits[1, y, x], earlier[y, x] == 1, earlier[y, x] == 2
            parting = left + pull * on_first - pull * on_second
            if not is_open or runs[run, LEANS_RIGHT] != (parting <= 0):
                run, is_open = run + 1, True
                runs[run, ROW], runs[run, FIRST], runs[run, LEANS_RIGHT] = y, x, parting <= 0
                for field in range(SUMS):
                    sums[run, field] = 0
            runs[run, LAST] = x
            sums[run, AREA] += 1
            sums[run, LEFTNESS] += left
            sums[run, PROBABILITY] += _sigmoid(logits[0, y, x])
            sums[run, SURE_LEFTS] += parting > SURE_SIDE
            sums[run, SURE_RIGHTS] += parting < -SURE_SIDE
            sums[run, LEFT_HAND + (parting <= 0)] += logits[2, y, x] >= 0
            sums[run, ON_FIRST] += on_first
            sums[run, ON_SECOND] += on_second
    return runs[: run + 1], sums[: run + 1]


@subroutine
def _sigmoid(logit: np.float32) -> float:
    return 1 / (1 + math.exp(-logit))


@subroutine
def _totals(sums: F64, labels: I64) -> F64:
    """Add up the runs' sums for each label. A run labelled -1 belongs to nothing."""
    totals = np.zeros((2 * len(labels), SUMS), np.float64)
    for run in range(len(labels)):
        if labels[run] >= 0:
            for field in range(SUMS):
                totals[labels[run], field] += sums[run, field]
    return totals


@subroutine
def _largest_first(totals: F64) -> I64:
    """Sort the labels that have any area. Numba's own sort takes seconds to compile."""
    order, count = np.empty(len(totals), np.int64), 0
    for label in range(len(totals)):
        if totals[label, AREA]:
            place, count = count, count + 1
            while place and totals[order[place - 1], AREA] < totals[label, AREA]:
                order[place], place = order[place - 1], place - 1
            order[place] = label
    return order[:count]


@subroutine
def _pieces(runs: I64, sums: F64) -> I64:
    """Return the piece that each run belongs to."""
    labels = connected(runs)
    totals = _totals(sums, labels)
    for run in range(len(runs)):
        blob = labels[run]
        area, second = totals[blob, AREA], min(totals[blob, SURE_LEFTS], totals[blob, SURE_RIGHTS])
        is_both = second >= MIN_SECOND_SIDE * area and second >= MIN_HAND_CELLS
        # An arm whose forearm is taken for the other side's is still one arm.
        is_both &= min(totals[blob, LEFT_HAND], totals[blob, RIGHT_HAND]) >= MIN_HAND_CELLS
        labels[run] = 2 * blob + is_both * runs[run, LEANS_RIGHT] if area >= MIN_PIECE_CELLS else -1
    return labels


@subroutine
def _joined(runs: I64, sums: F64, pieces: I64) -> tuple[I64, F64]:
    """Join each piece to a larger one of its side that is close by.

    Returns each run's group, and the leftness of each group's largest piece.
    """
    totals = _totals(sums, pieces)
    groups, leftness = np.empty(len(runs), np.int64), np.empty(len(runs), np.float64)
    for run in range(len(runs)):
        groups[run] = -1
    count, has_hand = 0, np.empty(len(runs), np.bool_)
    for piece in _largest_first(totals):
        own = totals[piece, LEFTNESS] / totals[piece, AREA]
        group, leftness[count] = count, own
        hand_cells = totals[piece, LEFT_HAND] + totals[piece, RIGHT_HAND]
        is_hand = has_hand[count] = hand_cells >= MIN_HAND_SHARE * totals[piece, AREA]
        for run in range(len(runs)):
            if pieces[run] != piece:
                continue
            for other in range(first_within(runs, run, CROSSING_CELLS), len(runs)):
                if runs[other, ROW] > runs[run, ROW] + CROSSING_CELLS:
                    break
                is_better = 0 <= groups[other] < group and leftness[groups[other]] * own > 0
                if is_better:
                    is_rest = has_hand[groups[other]] != is_hand
                    near = CROSSING_CELLS if is_rest else JOINING_CELLS
                    is_level = abs(runs[other, ROW] - runs[run, ROW]) <= near
                    if is_level and are_within(runs, run, other, near):
                        group = groups[other]
        for run in range(len(runs)):
            if pieces[run] == piece:
                groups[run] = group
        has_hand[group] |= is_hand
        count += group == count
    return groups, leftness


@subroutine
def _measure(runs: I64, groups: I64, group: int, logits: F32, shape: F64) -> None:
    """Fill in a `Region`'s fields from `x` on."""
    area = sum_x = sum_y = xx = xy = yy = 0
    weights = centre_x = centre_y = 0.0
    for run in range(len(runs)):
        if groups[run] == group:
            y = runs[run, ROW]
            for x in range(runs[run, FIRST], runs[run, LAST] + 1):
                area, sum_x, sum_y = area + 1, sum_x + x, sum_y + y
                xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
                weight = 1e-4 + _sigmoid(logits[2, y, x])  # the forearm counts for little
                weights, centre_x, centre_y = (
                    weights + weight,
                    centre_x + weight * x,
                    centre_y + weight * y,
                )
    shape[2], shape[3] = sum_x / area, sum_y / area
    shape[4], shape[6] = (
        (area * xx - sum_x * sum_x) / (area * area),
        (area * yy - sum_y * sum_y) / (area * area),
    )
    shape[5] = (area * xy - sum_x * sum_y) / (area * area)

    # Where the middle falls in a gap, take the nearest cell.
    centre_x, centre_y, least = centre_x / weights, centre_y / weights, math.inf
    for run in range(len(runs)):
        if groups[run] == group:
            x = min(max(int(centre_x + 0.5), runs[run, FIRST]), runs[run, LAST])
            dx, dy = x - centre_x, runs[run, ROW] - centre_y
            if dx * dx + dy * dy < least:
                least, is_inside = dx * dx + dy * dy, abs(dx) <= 0.5 and abs(dy) <= 0.5
                shape[0], shape[1] = (
                    centre_x + dx * (not is_inside),
                    centre_y + dy * (not is_inside),
                )


@subroutine
def _claim(runs: I64, groups: I64, group: int, margin: int, owner: int, owners: U8) -> None:
    """Mark the free cells within `margin` of a group."""
    for run in range(len(runs)):
        if groups[run] == group:
            top, left = max(runs[run, ROW] - margin, 0), max(runs[run, FIRST] - margin, 0)
            for y in range(top, min(runs[run, ROW] + margin + 1, CELLS_DOWN)):
                for x in range(left, min(runs[run, LAST] + margin + 1, CELLS_ACROSS)):
                    owners[y, x] = owners[y, x] or owner
