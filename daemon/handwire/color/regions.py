"""Groups the context network's cells into at most two hands."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from handwire_kernels.arrays import F32, F64, U8, Array
from handwire_kernels.context_layout import HAND, LEFT, NOT_FOREARM

MIN_PIECE_CELLS = 6
MIN_HAND_CELLS = 20  # about 0.2% of the frame
MIN_CONFIDENCE = 0.7
WARY_CONFIDENCE = 0.87  # for a new hand in a scene that the model has not been shown
SURE_SIDE = 1.5  # logit
MEMORY = 2.0  # the logit that a cell gets from its side a frame ago, where two hands may touch
MIN_SECOND_SIDE = 0.1  # of a piece, for it to be two hands that touch
JOINING = np.ones((13, 13), np.uint8)  # bridges a bracelet or a held tool
NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass
class _Piece:
    cells: U8  # 1 where it is
    area: int
    leftness: float


@dataclass(frozen=True)
class Region:
    cells: U8
    reach: U8  # those and their free neighbours, into which its edge may fall
    leftness: float
    confidence: float
    centre: F64  # x, y in cells, on the hand itself

    def placement(self, cell_width: float, cell_height: float) -> tuple[tuple[float, float], float]:
        """The centre and tilt of its ellipse, in pixels and radians."""
        moments = cv2.moments(self.cells, binaryImage=True)
        x, y = (moments[axis] / moments["m00"] + 0.5 for axis in ("m10", "m01"))
        spread = moments["mu20"] * cell_width**2 - moments["mu02"] * cell_height**2
        tilt = 0.5 * math.atan2(2 * moments["mu11"] * cell_width * cell_height, spread)
        return (x * cell_width, y * cell_height), -tilt % math.pi


def find_regions(answers: F32, earlier: Sequence[Region], is_calibrated: bool) -> list[Region]:
    """`earlier` is the last frame's. It can keep a hand or part two, but never adds a cell."""
    hand, left = (np.ascontiguousarray(answers[..., channel]) for channel in (HAND, LEFT))
    probability = 0.5 + 0.5 * np.tanh(0.5 * hand)
    parting = left
    if len(earlier) == 2:
        righter, lefter = sorted(earlier, key=lambda region: region.leftness)
        parting = left + MEMORY * (lefter.reach.astype(np.float32) - righter.reach)
    groups = []
    for group in _joined(_pieces(hand > 0, left, parting)):
        confidence = cv2.mean(probability, group.cells)[0]
        is_expected = is_calibrated or any(
            cv2.mean(region.reach, group.cells)[0] > 0.3 for region in earlier
        )
        if group.area >= MIN_HAND_CELLS and confidence >= (
            MIN_CONFIDENCE if is_expected else WARY_CONFIDENCE
        ):
            groups.append((group, confidence))
    # A smaller hand of the same side is likelier a mistake than a second hand.
    rivals = [
        each
        for each in groups[1:]
        if each[0].leftness * math.copysign(1, groups[0][0].leftness) < SURE_SIDE
    ]
    chosen = groups[:1] + rivals[:1]
    free = np.ones_like(hand, np.uint8)
    for group, _ in chosen:
        free -= group.cells
    regions = []
    for group, confidence in chosen:
        margin = cv2.dilate(group.cells, NEIGHBOURS).astype(np.uint8) & free
        free -= margin
        centre = _centre(group.cells, answers[..., NOT_FOREARM])
        regions.append(
            Region(group.cells, group.cells | margin, group.leftness, confidence, centre)
        )
    return regions


def _pieces(is_hand: Array, left: F32, parting: Array) -> list[_Piece]:
    """Largest first, each of one side by `parting`."""
    count, labels = cv2.connectedComponents(is_hand.view(np.uint8), connectivity=8)
    owners, logits = labels[is_hand], parting[is_hand]
    areas, lefts, rights = (
        np.bincount(each, minlength=count)
        for each in (owners, owners[logits > SURE_SIDE], owners[logits < -SURE_SIDE])
    )
    parts = []
    for label in np.flatnonzero(areas >= MIN_PIECE_CELLS):
        cells = labels == label
        is_both = min(lefts[label], rights[label]) >= max(
            MIN_SECOND_SIDE * areas[label], MIN_HAND_CELLS
        )
        parts += [cells & (parting > 0), cells & (parting <= 0)] if is_both else [cells]
    masks = (part.view(np.uint8) for part in parts)
    pieces = [_Piece(mask, cv2.countNonZero(mask), cv2.mean(left, mask)[0]) for mask in masks]
    return sorted(pieces, key=lambda piece: -piece.area)


def _joined(pieces: list[_Piece]) -> list[_Piece]:
    """Each piece joins a larger one of its side that is close by."""
    groups: list[_Piece] = []
    for piece in pieces:
        for group in groups:
            if (
                group.leftness * piece.leftness > 0
                and (cv2.dilate(piece.cells, JOINING) * group.cells).any()
            ):
                group.cells |= piece.cells
                group.area += piece.area
                break
        else:
            groups.append(piece)
    return sorted(groups, key=lambda group: -group.area)


def _centre(cells: U8, not_forearm: F32) -> F64:
    """The middle of the part that is not forearm, or the nearest cell if that is a gap."""
    points = np.asarray(cv2.findNonZero(cells), np.int32).reshape(-1, 2)
    weights = 0.5001 + 0.5 * np.tanh(0.5 * not_forearm[points[:, 1], points[:, 0]])
    centre: F64 = weights @ points / weights.sum()
    if cells[round(centre[1]), round(centre[0])]:
        return centre
    return np.asarray(points[np.square(points - centre).sum(axis=1).argmin()], float)
