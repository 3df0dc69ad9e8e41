"""Trains a pool of forests from labelled frames."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import cv2
import numpy as np
from sklearn.ensemble import RandomForestRegressor

from handwire.datasets.color import Example
from handwire.errors import require
from handwire.estimators.forests import trees
from handwire.estimators.forests.identification import PUBLISHED_MAXWELL, Placement, fit_maxwell
from handwire.estimators.forests.illumination import hsv_histogram
from handwire.estimators.forests.segmenter import Segmenter, shrink
from handwire.estimators.forests.segments import find_segments
from handwire.estimators.forests.settings import ColorSettings
from handwire.estimators.masks.model import ColorModel
from handwire.result import MASK_VALUES, SIDES, Side
from handwire.support.parallel import Progress, no_progress, on_all_cores
from handwire.training.masks.adaptation import adapt, frames_elsewhere, training_frame
from handwire_kernels.arrays import F32, U8, Bool
from handwire_kernels.color_layout import Forests
from handwire_kernels.cpu import CpuBackend

TREES = 10
DEPTH = 10
MIN_SAMPLES_TO_SPLIT = 10
PIXELS_A_FOREST = 60_000
PIXELS_A_SINGLE_FOREST = 500_000
MIN_HAND_SHARE = 0.005
MAX_TRAINING_FRAMES = 500


@dataclass(frozen=True)
class ColorTraining:
    settings: ColorSettings = field(default_factory=ColorSettings)
    pool_size: int = 50
    single: bool = False  # one forest on the pixels of all frames
    fit_sides: bool = False
    seed: int = 0
    effort: float = 1.0  # scales the pixels of a forest, and the steps that adapt the network


@dataclass(frozen=True)
class _Survey:
    histogram: F32
    has_skin: bool
    placements: dict[Side, Placement]


def train_color(
    examples: Sequence[Example],
    training: ColorTraining,
    base: ColorModel | None = None,
    progress: Progress = no_progress,
) -> ColorModel:
    """Train a model. It adapts the mask network of `base`, and keeps its forests if calibrated."""
    kept = base if base and base.is_calibrated else None
    room = trees.MAX_FORESTS - (len(kept.forests) if kept else 0)
    require(1 <= training.pool_size <= room, f"the pool size must be 1 to {room}")
    width = training.settings.width
    surveys = list(on_all_cores(lambda each: _survey(each, width), examples, "reading", progress))
    require(any(survey.has_skin for survey in surveys), "no mask marks a hand")
    maxwell = base.maxwell if base else PUBLISHED_MAXWELL
    if training.fit_sides:
        maxwell = fit_maxwell(
            {side: [s.placements[side] for s in surveys if side in s.placements] for side in SIDES}
        )

    histograms = np.stack([survey.histogram for survey in surveys])
    if training.single:
        groups = [list(range(len(examples)))]
    else:
        # A forest that saw no skin would only vote hands away.
        usable = np.flatnonzero([survey.has_skin for survey in surveys])
        groups = [[int(usable[i])] for i in _spread(histograms[usable], training.pool_size)]

    def grow(group: list[int]) -> Forests:
        members = [examples[index] for index in group]
        return trees.from_sklearn(fit_forest(members, width, training.seed, training.effort))

    pool = list(on_all_cores(grow, groups, "training", progress))
    lights = [histograms[group].mean(axis=0) for group in groups]
    settings = training.settings
    if kept:
        # Otherwise forests from other scenes would outvote a few made for this one.
        settings = settings.overridden(neighbours=min(settings.neighbours, len(pool)))
        pool.append(kept.forests)
        lights.extend(kept.histograms)
    network = base.network if base else None
    model = ColorModel(trees.join(pool), np.stack(lights), maxwell, settings, network).check()
    if not network:
        return model
    owners = {group[0]: forest for forest, group in enumerate(groups) if len(group) == 1}
    segmenter, kernel = Segmenter(model, CpuBackend()), CpuBackend().network(network)
    order = np.random.default_rng(training.seed).permutation(len(examples))
    picked = order[:MAX_TRAINING_FRAMES].tolist()
    # A frame's own forest knows it by heart, so its hint comes from the others, as it will in use.
    frames = [
        training_frame(
            kernel,
            examples[index],
            partial(segmenter.probability, without=owners.get(index)),
        )
        for index in picked
    ]
    elsewhere = frames_elsewhere(
        [examples[i] for i in picked], segmenter.probability, training.seed, training.effort
    )
    adapted = adapt(network, frames, elsewhere, training.seed, training.effort, progress)
    return replace(model, network=adapted).check()


def fit_forest(examples: Sequence[Example], width: int, seed: int, effort: float = 1.0) -> Any:
    """Fit a scikit-learn forest that maps 8-bit Lab to the probability of skin."""
    random = np.random.default_rng(seed)
    quota = max(1, int(effort * min(PIXELS_A_FOREST, PIXELS_A_SINGLE_FOREST // len(examples))))
    colors, targets = [], []
    for example in examples:
        bgr, skin = _at_working_size(*example.load(), width)
        picked = random.permutation(skin.size)[:quota]
        colors.append(cv2.cvtColor(bgr, cv2.COLOR_BGR2Lab).reshape(-1, 3)[picked])
        targets.append(skin.ravel()[picked])
    forest = RandomForestRegressor(
        TREES, max_depth=DEPTH, min_samples_split=MIN_SAMPLES_TO_SPLIT, random_state=seed
    )
    return forest.fit(np.concatenate(colors), np.concatenate(targets))


def _at_working_size(bgr: U8, mask: U8, width: int) -> tuple[U8, Bool]:
    return shrink(bgr, width), shrink((mask > 0) * np.uint8(255), width) > 127


def _survey(example: Example, width: int) -> _Survey:
    bgr, mask = example.load()
    placements = {}
    for side, value in MASK_VALUES.items():
        if segments := find_segments(mask == value, MIN_HAND_SHARE):
            placements[side] = segments[0].placement
    small, skin = _at_working_size(bgr, mask, width)
    return _Survey(hsv_histogram(small), bool(skin.any()), placements)


def _spread(histograms: F32, count: int) -> list[int]:
    """Choose the most typical light, and then each time the one least like any chosen so far."""
    chosen = [int(np.linalg.norm(histograms - histograms.mean(axis=0), axis=1).argmin())]
    gaps = np.full(len(histograms), np.inf)
    while len(chosen) < min(count, len(histograms)):
        gaps = np.minimum(gaps, np.linalg.norm(histograms - histograms[chosen[-1]], axis=1))
        gaps[chosen[-1]] = -1
        chosen.append(int(gaps.argmax()))
    return sorted(chosen)
