"""Trains a whole pose model, from labelled frames or from generated hands."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from handwire.datasets.pose import PoseDataset
from handwire.errors import require
from handwire.estimators.anatomy import MEDIAPIPE_JOINTS
from handwire.estimators.depth.detection import FINALISTS, Detector
from handwire.estimators.depth.model import PoseModel
from handwire.estimators.depth.skeleton import Skeleton
from handwire.support.parallel import Progress, no_progress
from handwire.training.depth.cascade import train_cascade, train_guide
from handwire.training.depth.patches import (
    Patches,
    detected_patches,
    generated_patches,
    labelled_patches,
)
from handwire.training.depth.relabelling import HeadStart, Relabelling
from handwire.training.depth.sip import SipTraining, train_forest
from handwire_kernels.arrays import Array
from handwire_kernels.pose_layout import PoseArrays

# What real cameras and their labels add to the error on generated hands, in quadrature.
REAL_ERROR_MM = 11.5
JUDGED_SHARE = 0.15  # of generated hands
JUDGED_ROOMS = 0.1  # for each generated hand; they show the judge what is no hand
RUNS_HELD_OUT = 5  # together a tenth of the frames
LABELLED_SHARE = 0.15  # against generated hands, in the cascade
MAX_STEP_FACTOR = 4  # a large data set repays longer training
MIN_FRAMES = 50
MIN_PATCHES = 24_000  # a small data set is augmented to this many
ENOUGH_FRAMES = 50_000  # with this many, generated hands add nothing


@dataclass(frozen=True)
class PoseTraining:
    forest: SipTraining = field(default_factory=SipTraining)
    steps: int = 800  # of each cascade stage
    generated: int = 40_000  # hands that fill out a small data set, for the cascade
    seed: int = 0

    def scaled(self, effort: float) -> "PoseTraining":
        generated = round(self.generated * min(effort, 3))
        return replace(self, steps=max(5, round(self.steps * effort)), generated=generated)


def train_pose(
    dataset: PoseDataset, base: PoseModel, training: PoseTraining, progress: Progress = no_progress
) -> PoseModel:
    """Train a model on labelled frames. It keeps the detector of `base`."""
    data_seed, model_seed, generated_seed = np.random.SeedSequence(training.seed).spawn(3)
    frames, joints = len(dataset.examples), len(dataset.joint_names)
    require(
        frames >= MIN_FRAMES,
        f"pose training needs at least {MIN_FRAMES} frames; there are {frames}",
    )
    # Neighbouring frames look alike, so the judge's are held out in runs, not one by one.
    is_judged = np.arange(frames) * 10 * RUNS_HELD_OUT // frames % 10 == 5
    copies = -(-MIN_PATCHES // frames)
    generated = max(0, round(training.generated * (1 - frames / ENOUGH_FRAMES)))

    def read(rows: Array, seed: np.random.SeedSequence) -> Iterable[Patches]:
        examples = [dataset.examples[row] for row in np.flatnonzero(rows)]
        return labelled_patches(base.detector, examples, copies, seed, progress)

    seeds = data_seed.spawn(2)
    unseen = Patches.gather(read(is_judged, seeds[0]), is_judged.sum() * copies, joints)
    patches = Patches.gather(read(~is_judged, seeds[1]), frames * copies, joints)
    require(
        len(unseen) and len(patches) > frames * copies / 4,
        "there is no hand where most labels say; check the intrinsics and the depth unit",
    )
    skeleton = Skeleton.learn(dataset.joint_names, patches.joints)
    forest = train_forest(patches, skeleton.bones, training.forest, model_seed, progress)
    relabelling = Relabelling(base.arrays, patches)
    if generated:  # without them the cascade learns a small data set by heart
        parts = generated_patches(base.detector, generated, generated_seed, progress)
        extra = Patches.gather(map(relabelling.relabelled, parts), generated, joints)
        cut = round(JUDGED_SHARE * len(extra))
        step = max(1, min(copies, round(len(patches) / (LABELLED_SHARE * generated))))
        patches = Patches.gather([patches[::step], extra[cut:]], len(patches) + generated, joints)
        unseen = Patches.gather([unseen, extra[:cut]], len(unseen) + cut, joints)
    random = np.random.default_rng(model_seed)
    steps = training.steps * min(1 + frames // ENOUGH_FRAMES, MAX_STEP_FACTOR)
    cascade = train_cascade(
        patches, unseen, forest, steps, random, progress, relabelling.head_starts()
    )
    return PoseModel(base.detector, PoseArrays(forest, *cascade), skeleton)


def train_on_generated(
    detector: Detector,
    hands: int,
    training: PoseTraining,
    progress: Progress = no_progress,
    start: PoseArrays | None = None,
) -> PoseModel:
    """Grow a new forest, and train the cascade, from that of `start` if there is one."""
    data_seed, model_seed, judge_seed = np.random.SeedSequence(training.seed).spawn(3)
    parts = generated_patches(detector, hands, data_seed, progress)
    patches = Patches.gather(parts, hands, len(MEDIAPIPE_JOINTS))
    judged = round(JUDGED_SHARE * len(patches))
    rooms = round(JUDGED_ROOMS * hands)
    parts = chain([patches[:judged]], detected_patches(detector, rooms, judge_seed, progress))
    unseen = Patches.gather(parts, judged + FINALISTS * rooms, len(MEDIAPIPE_JOINTS))
    skeleton = Skeleton.learn(MEDIAPIPE_JOINTS, patches.joints)
    forest = train_forest(patches[judged:], skeleton.bones, training.forest, model_seed, progress)
    random = np.random.default_rng(model_seed)
    head_starts = list(map(HeadStart.of, (*start.stages, start.judge))) if start else []
    stages, judge = train_cascade(
        patches[judged:], unseen, forest, training.steps, random, progress, head_starts
    )
    guide = train_guide(patches, stages, training.steps, random, progress)
    return PoseModel(detector, PoseArrays(forest, stages, judge), skeleton, guide, REAL_ERROR_MM)
