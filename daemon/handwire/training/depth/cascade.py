"""Trains the stages that refine the forest's vote or colour's pose, and the judge."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from handwire.estimators.depth.reading import TYPICAL_ERROR_MM
from handwire.support.parallel import Progress, on_all_cores
from handwire.training.depth.learner import BATCH, Learner, distance_gradient, sigmoid
from handwire.training.depth.patches import Patches
from handwire.training.depth.relabelling import HeadStart
from handwire_kernels.arrays import F32, I8, I32, Array
from handwire_kernels.cpu import pose
from handwire_kernels.jit import jit
from handwire_kernels.pose_layout import FAR, PATCH_SIDE, PATCH_STEP_MM, PoseRegressor, SipForest

ROWS_A_JOB = 2000
NO_HAND_MM = 100.0  # the error that the judge learns to give what is no hand
TURN, ZOOM, SHIFT_MM = 0.15, 0.06, 3.0  # standard deviations of the augmentation


@dataclass(frozen=True)
class Design:
    around_joints: int  # probes
    spread_mm: float  # their usual distance from the joint
    grid_side: int  # probes that cover the patch, whatever the pose
    reach_mm: float
    layers: tuple[int, int]
    repeats: int
    effort: float  # its share of training steps
    shake_mm: float  # how far its starting poses are disturbed in training


STAGES = (
    Design(252, 20, 22, 64.0, (448, 384), 2, 1.0, 4),
    Design(630, 13, 14, 40.0, (448, 384), 2, 1.0, 3),
    Design(630, 10, 0, 26.0, (320, 256), 2, 0.6, 2),
)
GUIDE = (
    Design(252, 20, 22, 64.0, (448, 384), 1, 0.3, 1),
    Design(630, 13, 14, 40.0, (448, 384), 1, 0.3, 1),
)
JUDGE = Design(504, 11, 14, 30.0, (192, 96), 1, 0.4, 0.5)


def train_cascade(
    patches: Patches,
    unseen: Patches,
    forest: SipForest,
    steps: int,
    random: np.random.Generator,
    progress: Progress,
    head_starts: Sequence[HeadStart | None] = (),
) -> tuple[tuple[PoseRegressor, ...], PoseRegressor]:
    """Return the stages and the judge, which learns from how the stages err on `unseen`."""
    head_starts = head_starts or [None] * (len(STAGES) + 1)
    poses = _in_chunks(lambda rows: _voted(patches[rows], forest), len(patches))
    stages = _fit_stages("cascade", STAGES, patches, poses, steps, random, progress, head_starts)
    return stages, train_judge(unseen, forest, stages, steps, random, progress, head_starts[-1])


def train_judge(
    unseen: Patches,
    forest: SipForest,
    stages: Sequence[PoseRegressor],
    steps: int,
    random: np.random.Generator,
    progress: Progress,
    head_start: HeadStart | None,
) -> PoseRegressor:
    judged = unseen[np.arange(len(unseen)).repeat(2)]
    # Every second one is shown mirrored, as a hand is when its side is guessed wrong.
    for image in judged.pixels[1::2].reshape(-1, PATCH_SIDE, PATCH_SIDE):
        image[:] = image[:, ::-1]
    judged.joints[1::2, :, 0] *= -1
    poses = _in_chunks(lambda rows: _voted(judged[rows], forest), len(judged))
    for stage in stages:
        poses = _refined(judged, poses, stage)
    batch = _Batch(judged, poses, JUDGE, head_start, random)
    return _fit_judge(batch, round(steps * JUDGE.effort), partial(progress, "judge"))


def train_guide(
    patches: Patches,
    cascade: Sequence[PoseRegressor],
    steps: int,
    random: np.random.Generator,
    progress: Progress,
) -> tuple[PoseRegressor, ...]:
    """Return stages that start from a pose as colour gives it, and learn how far to trust it."""
    poses = as_colour_sees(patches.joints, random)
    head_starts = list(map(HeadStart.of, cascade))
    return _fit_stages("guide", GUIDE, patches, poses, steps, random, progress, head_starts)


def as_colour_sees(poses: F32, random: np.random.Generator) -> F32:
    """Return poses with errors like colour's: small across the picture, and large in depth."""

    def normal(spreads: tuple[float, float, float], joints: int = 1) -> Array:
        return random.standard_normal((len(poses), joints, 3)) * spreads

    # Mistakes are mostly those of a whole finger or of the palm's tilt, as towards another hand.
    mistakes = (random.permutation(poses) - poses) * np.abs(normal((0.1, 0.1, 0.3)))
    mistakes += (poses - poses.mean(axis=1, keepdims=True)) * normal((0.03, 0.03, 0.3))
    mistakes += normal((2, 2, 10)) + normal((2.5, 2.5, 4), poses.shape[1])
    severities = np.minimum(random.lognormal(0, 0.5, (len(poses), 1, 1)), 3)
    return np.asarray(poses + severities * mistakes, np.float32)


def _fit_stages(
    name: str,
    designs: Sequence[Design],
    patches: Patches,
    poses: F32,
    steps: int,
    random: np.random.Generator,
    progress: Progress,
    head_starts: Sequence[HeadStart | None],
) -> tuple[PoseRegressor, ...]:
    stages: list[PoseRegressor] = []
    for design, head_start in zip(designs, head_starts, strict=False):
        poses = _refined(patches, poses, stages[-1]) if stages else poses
        report = partial(progress, f"{name} stage {len(stages) + 1}")
        batch = _Batch(patches, poses, design, head_start, random)
        stages.append(_fit_stage(batch, round(steps * design.effort), report))
    return tuple(stages)


def _in_chunks(work: Callable[[slice], F32], count: int) -> F32:
    chunks = [slice(start, start + ROWS_A_JOB) for start in range(0, count, ROWS_A_JOB)]
    return np.concatenate(list(on_all_cores(work, chunks)))


def _voted(patches: Patches, forest: SipForest) -> F32:
    return pose.vote(patches.pixels, forest.nodes, forest.roots, forest.joints)


def _refined(patches: Patches, poses: F32, stage: PoseRegressor) -> F32:
    return _in_chunks(
        lambda rows: pose.refine(patches.pixels[rows], patches.distances[rows], poses[rows], stage),
        len(patches),
    )


def _probes(design: Design, joints: int, random: np.random.Generator) -> I32:
    """Return probes in a sunflower spiral around each joint, and in a grid around the centre."""
    probes = []
    each = design.around_joints // joints
    for joint in range(joints):
        radii = 2 * design.spread_mm * (np.arange(each) / each) ** 0.7 / PATCH_STEP_MM
        angles = random.uniform(0, 2 * np.pi) + np.arange(each) * np.pi * (3 - 5**0.5)
        probes.append(np.c_[np.full(each, joint), radii * np.cos(angles), radii * np.sin(angles)])
    line = np.linspace(-0.42, 0.42, design.grid_side) * PATCH_SIDE
    probes.append(np.array([(joints, x, y) for y in line for x in line]).reshape(-1, 3))
    return np.asarray(np.rint(np.concatenate(probes)), np.int32)


class _Batch:
    """Training hands with their current estimates, each turned, zoomed and shifted anew."""

    def __init__(
        self,
        patches: Patches,
        starts: F32,
        design: Design,
        head_start: HeadStart | None,
        random: np.random.Generator,
    ):
        self._patches, self._starts, self.design, self._random = patches, starts, design, random
        self._head_start = head_start
        self.probes = head_start.probes if head_start else _probes(design, starts.shape[1], random)
        self.rows = np.zeros(BATCH, np.int64)
        self.hands, self.poses = patches[self.rows], starts[self.rows]
        self.renew(slice(None))

    def renew(self, slots: slice) -> None:
        random, places = self._random, np.arange(BATCH)[slots]
        rows = self.rows[places] = random.integers(0, len(self._starts), len(places))
        # Earlier stages fit their own training hands too well, so blend in some other hand.
        shake = self.design.shake_mm * random.standard_exponential((len(rows), 1, 1), np.float32)
        starts, others = self._starts[rows], self._starts[random.permutation(rows)]
        starts += np.minimum(shake / 60, 1) * (others - starts)
        starts += 0.4 * shake * random.standard_normal((len(rows), 1, 3), np.float32)

        angles, zooms = random.normal(0, TURN, len(rows)), np.exp(random.normal(0, ZOOM, len(rows)))
        maps = np.zeros((len(rows), 3, 3), np.float32)
        maps[:, 0, 0] = maps[:, 1, 1] = zooms * np.cos(angles)
        maps[:, 0, 1], maps[:, 2, 2] = zooms * np.sin(angles), zooms
        maps[:, 1, 0] = -maps[:, 0, 1]
        shifts = SHIFT_MM * random.standard_normal((len(rows), 1, 3), np.float32)
        self.poses[places] = starts @ maps + shifts
        self.hands.joints[places] = self._patches.joints[rows] @ maps + shifts
        self.hands.distances[places] = self._patches.distances[rows] * zooms
        _warp(self._patches.pixels, rows, maps, shifts, self.hands.pixels, places)

    def fill(self, inputs: F32) -> None:
        hands = self.hands
        _fill_inputs(
            hands.pixels, hands.distances, self.poses, self.probes, self.design.reach_mm, inputs
        )

    def learner(self, units: Array, steps: int) -> Learner:
        sizes = [len(self.probes) + self.poses[0].size, *self.design.layers, len(units)]
        learner = Learner(sizes, units, steps, self._random)
        if self._head_start:
            learner.start_from(self._head_start.layers)
        return learner

    def stage(self, learner: Learner) -> PoseRegressor:
        return PoseRegressor(
            self.probes, self.design.reach_mm, self.design.repeats, learner.network()
        )


@jit
def _warp(pixels: I8, rows: Array, maps: F32, shifts: F32, warped: I8, places: Array) -> None:
    middle, one = (PATCH_SIDE - 1) / 2, 1 << 16  # fixed point
    for i in range(len(rows)):
        source, target, zoom = pixels[rows[i]], warped[places[i]], maps[i, 2, 2]
        cos, sin = maps[i, 0, 0] / zoom**2, maps[i, 0, 1] / zoom**2
        left, top = (
            -middle - shifts[i, 0, 0] / PATCH_STEP_MM,
            -middle - shifts[i, 0, 1] / PATCH_STEP_MM,
        )
        depths = np.full(256, FAR, np.int8)
        for depth in range(-FAR, FAR):
            depths[depth] = min(max(round(depth * zoom + shifts[i, 0, 2]), -FAR), FAR)
        across, down = int(cos * one), int(sin * one)
        for row in range(PATCH_SIDE):
            x = int((cos * left + sin * (top + row) + middle + 0.5) * one)
            y = int((cos * (top + row) - sin * left + middle + 0.5) * one)
            for column in range(PATCH_SIDE):
                sample = pose.patch_at(source, x + column * across >> 16, y - column * down >> 16)
                target[np.uint64(row * PATCH_SIDE + column)] = depths[np.uint8(sample)]


@jit
def _fill_inputs(
    pixels: I8, distances: F32, poses: F32, probes: I32, reach_mm: float, inputs: F32
) -> None:
    values = np.empty(inputs.shape[1], np.float32)
    for i in range(len(poses)):
        pose.stage_inputs(pixels[i], distances[i], poses[i], probes, reach_mm, values)
        for j in range(len(values)):
            inputs[i, j] = values[j]


def _fit_stage(batch: _Batch, steps: int, progress: Callable[[int, int], None]) -> PoseRegressor:
    design, outputs = batch.design, batch.poses[0].size
    learner = batch.learner(np.full(outputs, design.spread_mm), steps)
    for step in range(steps):
        # A hand stays in the batch for as many steps as the stage repeats, moved by each answer.
        batch.renew(slice(step % design.repeats, None, design.repeats))
        batch.fill(learner.inputs)
        batch.poses += learner.predict().reshape(batch.poses.shape)
        gradient = distance_gradient(batch.poses - batch.hands.joints, 3)
        learner.learn(gradient.reshape(BATCH, -1) / outputs)
        progress(step + 1, steps)
    return batch.stage(learner)


def _fit_judge(batch: _Batch, steps: int, progress: Callable[[int, int], None]) -> PoseRegressor:
    learner = batch.learner(np.ones(2), steps)
    for step in range(steps):
        batch.renew(slice(None))
        batch.fill(learner.inputs)
        log_error, logit = learner.predict().T
        errors_mm = np.linalg.norm(batch.poses - batch.hands.joints, axis=2).mean(axis=1)
        is_hand, errors_mm = errors_mm < NO_HAND_MM, np.minimum(errors_mm, NO_HAND_MM)
        error_gradient = log_error - np.log(errors_mm / TYPICAL_ERROR_MM + 0.01)
        side_gradient = sigmoid(logit) - np.where(is_hand, batch.rows % 2 == 0, 0.5)
        learner.learn(np.c_[2 * error_gradient, side_gradient])
        progress(step + 1, steps)
    return batch.stage(learner)
