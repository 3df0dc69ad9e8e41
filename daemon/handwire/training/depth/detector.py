"""Trains the detector on generated rooms, and on their own mistakes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from handwire.estimators.depth import detection
from handwire.estimators.depth import views as geometry
from handwire.estimators.depth.detection import OUTPUTS, Detector
from handwire.support.parallel import Progress, on_all_cores
from handwire.synthetic.rooms import PosedHand, random_rooms, shows
from handwire.training.depth.learner import BATCH, Learner, distance_gradient, sigmoid
from handwire_kernels.arrays import F32, I8, Array
from handwire_kernels.cpu.depth import DepthKernels
from handwire_kernels.pose_layout import FAR, GridNetwork

SCOUT_GRID, SCOUT_LAYERS = (13, 22.0), (96, 64)  # side and step; hidden neurons
ALIGNER_GRID, ALIGNER_LAYERS = (26, 12.0), (384, 256)
VERIFIER_GRID, VERIFIER_LAYERS = (31, 8.0), (320, 192)
STEP_UNITS = (1, 30, 30, 30, 1, 1, 0.15)
ROOM_SIZE = (192, 144)
ROOMS_A_JOB = 1000
HAND_WITHIN_MM = 75  # a view this near a hand's centre should say "hand"
NO_HAND_BEYOND_MM = 115  # between the two, it should only step closer
WRIST, MIDDLE_KNUCKLE = 0, 9

# Picks views of a loaded room, given its seeds and its hands.
Chooser = Callable[[DepthKernels, Array, list[PosedHand], np.random.Generator], Array]


def train_detector(rooms: int, steps: int, seed: int, progress: Progress) -> Detector:
    seeds = iter(np.random.SeedSequence(seed).spawn(6))

    def collect(
        chooser: Chooser, grid: tuple[int, float], count: int, stage: str
    ) -> list[tuple[I8, F32]]:
        jobs = next(seeds).spawn(-(-count // ROOMS_A_JOB))
        work = partial(_examples, chooser, grid, min(count, ROOMS_A_JOB))
        return list(on_all_cores(work, jobs, stage, progress, processes=True))

    random = np.random.default_rng(next(seeds))
    found = collect(_some_seeds, SCOUT_GRID, rooms // 2, "rendering for the scout")
    scout = _fit(found, SCOUT_GRID, SCOUT_LAYERS, 2 * steps, random, partial(progress, "scout"))
    found = collect(
        partial(_near_and_scouted, scout), ALIGNER_GRID, rooms // 2, "rendering for the aligner"
    )
    draft = _fit(
        found, ALIGNER_GRID, ALIGNER_LAYERS, steps // 4, random, partial(progress, "draft aligner")
    )
    found += collect(
        partial(_visited, scout, draft), ALIGNER_GRID, rooms * 2 // 3, "mining its mistakes"
    )
    aligner = _fit(found, ALIGNER_GRID, ALIGNER_LAYERS, steps, random, partial(progress, "aligner"))
    found = collect(
        partial(_finalists, scout, aligner), VERIFIER_GRID, 2 * rooms, "rendering for the verifier"
    )
    verifier = _fit(
        found, VERIFIER_GRID, VERIFIER_LAYERS, steps, random, partial(progress, "verifier")
    )
    return Detector(scout, aligner, verifier)


def true_views(hands: list[PosedHand]) -> Array:
    joints = np.array([hand.joints_mm for hand in hands]).reshape(-1, 21, 3)
    downs = joints[:, WRIST] - joints[:, MIDDLE_KNUCKLE]
    return geometry.aimed(
        joints.mean(axis=1), downs, np.array([hand.size for hand in hands], float)
    )


def _some_seeds(
    _: DepthKernels, seeds: Array, hands: list[PosedHand], random: np.random.Generator
) -> Array:
    keep = random.random(len(seeds)) < 45 / max(len(seeds), 1)
    for hand in hands:
        keep |= (
            np.linalg.norm(seeds["centre"] - hand.joints_mm.mean(axis=0), axis=1) < HAND_WITHIN_MM
        )
    return seeds[keep]


def _near_and_scouted(
    scout: GridNetwork,
    kernel: DepthKernels,
    seeds: Array,
    hands: list[PosedHand],
    random: np.random.Generator,
) -> Array:
    truth, candidates = true_views(hands), detection.scouted(kernel, scout, seeds)
    return np.concatenate(
        [
            candidates,
            geometry.jittered(candidates, 15, 3, 0.15, random),
            geometry.jittered(truth.repeat(2), 20, 3, 0.15, random),
            geometry.jittered(truth.repeat(2), 10, 0.4, 0.1, random),
        ]
    )


def _visited(
    scout: GridNetwork,
    aligner: GridNetwork,
    kernel: DepthKernels,
    seeds: Array,
    _: list[PosedHand],
    random: np.random.Generator,
) -> Array:
    candidates = detection.scouted(kernel, scout, seeds)
    later = np.concatenate(detection.alignments(kernel, aligner, candidates))
    return np.concatenate([candidates, geometry.jittered(later, 5, 0.2, 0.06, random)])


def _finalists(
    scout: GridNetwork,
    aligner: GridNetwork,
    kernel: DepthKernels,
    seeds: Array,
    _: list[PosedHand],
    random: np.random.Generator,
) -> Array:
    finalists = detection.alignments(kernel, aligner, detection.scouted(kernel, scout, seeds))[-1]
    return geometry.jittered(finalists.repeat(4), 6, 0.2, 0.08, random)


def _examples(
    chooser: Chooser, grid: tuple[int, float], rooms: int, seed: np.random.SeedSequence
) -> tuple[I8, F32]:
    grids, targets = zip(
        *_each_room(chooser, grid, rooms, np.random.default_rng(seed)), strict=True
    )
    return np.concatenate(grids), np.concatenate(targets)


def _each_room(
    chooser: Chooser, grid: tuple[int, float], rooms: int, random: np.random.Generator
) -> Iterator[tuple[I8, F32]]:
    kernel = DepthKernels()
    for room in random_rooms(rooms, random):
        # Narrow for far hands, as a window on a sharper camera would be.
        focal = max(
            random.uniform(110, 170), room.hands[0].joints_mm[0, 2] / random.uniform(3.5, 6)
        )
        camera = (focal, focal, ROOM_SIZE[0] / 2, ROOM_SIZE[1] / 2)
        if random.random() < 0.1:
            room = replace(room, hands=[])
        depth_mm, labels = room.render(camera, ROOM_SIZE, random)
        visible = [
            shows(hand, labels == label, camera) for label, hand in enumerate(room.hands, start=1)
        ]
        hands = [hand for hand, is_visible in zip(room.hands, visible, strict=True) if is_visible]
        views = chooser(kernel, detection.seed_views(kernel, depth_mm[None], camera), hands, random)
        yield kernel.sample(views, *grid), _targets(views, hands)


def _targets(views: Array, hands: list[PosedHand]) -> F32:
    """The distance to the nearest hand in its own mm, then the step to it."""
    if not hands:
        return np.tile(np.array([np.inf, 0, 0, 0, 0, 0, 0], np.float32), (len(views), 1))
    joints = np.array([hand.joints_mm for hand in hands])
    sizes = np.array([hand.size for hand in hands])
    gaps = np.linalg.norm(views["centre"][:, None] - joints.mean(axis=1), axis=2) / sizes
    nearest = gaps.argmin(axis=1)
    local = geometry.into_view(views, joints[nearest])
    up = local[:, MIDDLE_KNUCKLE] - local[:, WRIST]
    up /= np.linalg.norm(up, axis=1, keepdims=True)
    zoom = np.log(sizes[nearest] / geometry.sizes_of(views))
    return np.asarray(np.c_[gaps.min(axis=1), local.mean(axis=1), up[:, :2], zoom], np.float32)


def _fit(
    examples: list[tuple[I8, F32]],
    grid: tuple[int, float],
    layers: tuple[int, int],
    steps: int,
    random: np.random.Generator,
    progress: Callable[[int, int], None],
) -> GridNetwork:
    grids, targets = (np.concatenate(part) for part in zip(*examples, strict=True))
    grids = grids.reshape(-1, grid[0], grid[0])
    learner = Learner([grid[0] ** 2, *layers, OUTPUTS], np.array(STEP_UNITS), steps, random)
    for step in range(steps):
        rows = random.integers(0, len(grids), BATCH)
        batch, target = grids[rows], targets[rows]
        if step % 2:
            batch = batch[:, :, ::-1]
            target[:, [1, 4]] *= -1
        learner.inputs[:] = (np.float32(FAR) - batch.reshape(BATCH, -1)) * np.float32(1 / FAR)
        answer = learner.predict()
        is_hand, is_near = target[:, :1] < HAND_WITHIN_MM, target[:, :1] < NO_HAND_BEYOND_MM
        residual = answer[:, 1:] - target[:, 1:]
        gradient = [
            (sigmoid(answer[:, :1]) - is_hand) * (is_hand | ~is_near),
            distance_gradient(residual[:, :3], 3) * is_near / 25,
            distance_gradient(residual[:, 3:5], 0.1) * is_near,
            distance_gradient(residual[:, 5:], 0.03) * is_near * 3,
        ]
        learner.learn(np.hstack(gradient))
        progress(step + 1, steps)
    return GridNetwork(*grid, learner.network())
