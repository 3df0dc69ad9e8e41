"""Finds hands in whole scenes: a cheap scout at every seed, an aligner on the best few, and
then a verifier that looks more closely.
"""

from dataclasses import dataclass

import numpy as np

from handwire.estimators.depth import views as geometry
from handwire_kernels.arrays import F32, I64, U16, Array, Bool
from handwire_kernels.backend import DepthKernel
from handwire_kernels.jit import jit
from handwire_kernels.pose_layout import VIEW, Camera, GridNetwork, seed_stride

OUTPUTS = 7  # of each network: the logit of a hand, then a step for `views.moved`
CANDIDATES = 5
DOUBT_MM = 200.0  # hands tend to be in front of clutter: this much farther ranks one logit lower
MAX_HANDS = 2
SAME_HAND_MM = 80.0
SCOUT_FLOOR = -2.0
ALIGNER_FLOORS = (-4.5, -4.0)  # the logit needed to outlast each round
VERIFIER_FLOOR = -2.0
SURE_WITHIN_MM = 650.0  # farther off, where a hand is few pixels, the floor rises
SECOND_HAND_FLOOR = 0.5  # and it rises fast with the distance behind the first


@dataclass(frozen=True)
class Detector:
    scout: GridNetwork
    aligner: GridNetwork
    verifier: GridNetwork


def seed_views(kernel: DepthKernel, depth_mm: U16, camera: Camera) -> Array:
    """Load a batch of frames, and aim a view at each seed."""
    kernel.load(depth_mm, camera)
    return geometry.at_seeds(kernel.seeds(), seed_stride(camera), depth_mm, camera)


def scouted(kernel: DepthKernel, scout: GridNetwork, seeds: Array) -> Array:
    return _advance(kernel, scout, seeds, SCOUT_FLOOR, CANDIDATES)[0]


def alignments(kernel: DepthKernel, aligner: GridNetwork, views: Array) -> list[Array]:
    """The views that remain after each round."""
    rounds = [views]
    for floor in ALIGNER_FLOORS:
        rounds.append(_advance(kernel, aligner, rounds[-1], floor, CANDIDATES)[0])
    return rounds[1:]


def detect(
    kernel: DepthKernel, detector: Detector, depth_mm: U16, camera: Camera
) -> tuple[Array, F32]:
    """A view of each hand in a batch of frames, in frame order, and its logit."""
    views = scouted(kernel, detector.scout, seed_views(kernel, depth_mm, camera))
    views = alignments(kernel, detector.aligner, views)[-1]
    views, logits = _advance(kernel, detector.verifier, views, VERIFIER_FLOOR, MAX_HANDS)
    is_hand = _believable(views, logits)
    return views.compress(is_hand), logits.compress(is_hand)


@jit
def _believable(views: Array, logits: F32) -> Bool:
    result = np.empty(len(views), np.bool_)
    for i in range(len(views)):
        depth = views[i]["centre"][2]
        floor = VERIFIER_FLOOR + max(depth - SURE_WITHIN_MM, 0) / DOUBT_MM
        if i and views[i - 1]["frame"] == views[i]["frame"]:
            behind = max(depth - views[i - 1]["centre"][2] - DOUBT_MM / 2, 0)
            floor = max(floor, SECOND_HAND_FLOOR + 2 * behind / DOUBT_MM)
        result[i] = logits[i] > floor
    return result


def followed(kernel: DepthKernel, readers: list[GridNetwork], views: Array) -> Array:
    """Take each network's step in turn, for views that are known to show a hand."""
    for reader in readers:
        views = geometry.moved(views, kernel.inspect(views, reader)[:, 1:].copy())
    return views


def _advance(
    kernel: DepthKernel, reader: GridNetwork, views: Array, floor: float, limit: int
) -> tuple[Array, F32]:
    answers = kernel.inspect(views, reader)
    moved = np.empty(len(views), VIEW)
    kept = _best_apart(views, answers, floor, limit, moved)
    return moved.take(kept), answers[:, 0].take(kept)


@jit
def _best_apart(views: Array, answers: F32, floor: float, limit: int, moved: Array) -> I64:
    """For each frame, the best views above `floor` that are not of one place once they have moved.

    Only those above `floor` are written to `moved`.
    """
    kept, rivals = np.empty(len(views), np.int64), np.empty(len(views), np.int64)
    ranks = np.empty(len(views), np.float64)
    count = at = 0
    while at < len(views):
        frame, left = views[at]["frame"], 0
        while at < len(views) and views[at]["frame"] == frame:
            if answers[at, 0] > floor:
                moved[at] = views[at]
                geometry.move(moved[at], answers[at, 1:])
                ranks[at] = answers[at, 0] - moved[at]["centre"][2] / DOUBT_MM
                rivals[left], left = at, left + 1
            at += 1
        for _ in range(limit):
            if not left:
                break
            best = rivals[0]
            for i in range(left):
                best = rivals[i] if ranks[rivals[i]] > ranks[best] else best
            kept[count], count = best, count + 1
            before, left = left, 0
            for i in range(before):
                squared = 0.0
                for axis in range(3):
                    squared += (moved[rivals[i]]["centre"][axis] - moved[best]["centre"][axis]) ** 2
                rivals[left] = rivals[i]
                left += squared > SAME_HAND_MM**2
    return kept[:count]
