"""Finds hands in whole scenes: a cheap scout at every seed, an aligner on the best few, and
then a verifier that looks more closely.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from handwire.estimators.depth import views as geometry
from handwire_kernels.arrays import F32, I64, U16, Array
from handwire_kernels.backend import DepthKernel
from handwire_kernels.jit import jit
from handwire_kernels.pose_layout import VIEW, Camera, GridNetwork, seed_stride

OUTPUTS = 7  # of each network: the logit of a hand, then a step for `views.moved`
CANDIDATES = 6
DOUBT_MM = 200.0  # hands tend to be in front of clutter: this much farther ranks one logit lower
SAME_PLACE_MM = 55.0
SCOUT_FLOOR = -2.0
ALIGNER_FLOORS = (-4.5, -4.0)  # the logit needed to outlast each round
VERIFIER_FLOOR = -2.5
FINALISTS = 3


@dataclass(frozen=True)
class Detector:
    scout: GridNetwork
    aligner: GridNetwork
    verifier: GridNetwork


class Sightings(NamedTuple):
    views: Array  # in frame order
    logits: F32


def seed_views(kernel: DepthKernel, depth_mm: U16, camera: Camera) -> Array:
    """Aim a view at each seed of the batch that the kernel has loaded."""
    return geometry.at_seeds(kernel.seeds(), seed_stride(camera), depth_mm, camera)


def scouted(kernel: DepthKernel, scout: GridNetwork, seeds: Array) -> Array:
    return _advance(seeds, kernel.inspect(seeds, scout), SCOUT_FLOOR, CANDIDATES)[0]


def alignments(kernel: DepthKernel, aligner: GridNetwork, views: Array) -> list[Array]:
    """Return the views that remain after each round."""
    rounds = [views]
    for floor in ALIGNER_FLOORS:
        answers = kernel.inspect(rounds[-1], aligner)
        rounds.append(_advance(rounds[-1], answers, floor, CANDIDATES)[0])
    return rounds[1:]


def detect(kernel: DepthKernel, detector: Detector, depth_mm: U16, camera: Camera) -> Sightings:
    """Return what may be hands in a batch of frames, each of which stands alone."""
    kernel.load(depth_mm, camera)
    return finalists(*searched(kernel, detector, depth_mm, camera))


def searched(
    kernel: DepthKernel, detector: Detector, depth_mm: U16, camera: Camera
) -> tuple[Array, F32]:
    """Return views of the loaded batch that may show a hand, and the verifier's answers."""
    views = scouted(kernel, detector.scout, seed_views(kernel, depth_mm, camera))
    views = alignments(kernel, detector.aligner, views)[-1]
    return views, kernel.inspect(views, detector.verifier)


def finalists(views: Array, answers: F32) -> Sightings:
    return Sightings(*_advance(views, answers, VERIFIER_FLOOR, FINALISTS))


def followed(kernel: DepthKernel, readers: list[GridNetwork], views: Array) -> Array:
    """Take each network's step in turn, for views that are known to show a hand."""
    for reader in readers:
        views = geometry.moved(views, kernel.inspect(views, reader)[:, 1:].copy())
    return views


def _advance(views: Array, answers: F32, floor: float, limit: int) -> tuple[Array, F32]:
    moved = np.empty(len(views), VIEW)
    kept = _best_apart(views, answers, floor, limit, moved)
    return moved.take(kept), answers[:, 0].take(kept)


@jit
def _best_apart(views: Array, answers: F32, floor: float, limit: int, moved: Array) -> I64:
    """Return each frame's best views above `floor`, leaving out those that move to one place.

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
                left += squared > SAME_PLACE_MM**2
    return kept[:count]
