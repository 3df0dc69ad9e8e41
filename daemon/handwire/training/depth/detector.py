"""Trains the detector on generated rooms, and on their own mistakes."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from handwire.estimators.depth import detection
from handwire.estimators.depth import views as geometry
from handwire.estimators.depth.detection import OUTPUTS, Detector
from handwire.estimators.depth.views import MIDDLE_KNUCKLE, WRIST
from handwire.support.parallel import Progress, on_all_cores
from handwire.synthetic.posing import PosedHand
from handwire.synthetic.rooms import Room, cut_off, random_rooms, shows
from handwire.training.depth.learner import BATCH, Learner, dense_layers, distance_gradient, sigmoid
from handwire_kernels.arrays import F32, I8, U16, Array
from handwire_kernels.cpu.depth import DepthKernels
from handwire_kernels.pose_layout import FAR, Camera, GridNetwork

GRIDS = {"scout": (13, 22.0), "aligner": (26, 12.0), "verifier": (31, 8.0)}  # side, and step in mm
HIDDEN_NEURONS = {"scout": (96, 64), "aligner": (384, 256), "verifier": (320, 192)}
EFFORTS = {"scout": 2, "aligner": 1, "verifier": 1}
ROUNDS = ((0.15, 0.08), (0.35, 0.17), (0.5, 0.75))  # shares of the rooms, and of the steps
STEP_UNITS = (1, 30, 30, 30, 1, 1, 0.15)
ROOM_SIZE = (192, 144)
ROOMS_A_JOB = 1000
HAND_WITHIN_MM = 75  # a view this near a hand's centre should say "hand"
NO_HAND_BEYOND_MM = 115  # between the two, it should only step closer

Examples = tuple[I8, F32]  # grids, and their `_targets`


def train_detector(
    rooms: int, steps: int, seed: int, progress: Progress, start: Detector | None = None
) -> Detector:
    """Train a detector, from `start` if there is one.

    In each round it searches new rooms, and learns from all that it has looked at.
    """
    seeds = iter(np.random.SeedSequence(seed).spawn(1 + len(ROUNDS)))
    random = np.random.default_rng(next(seeds))

    def learner(name: str, steps: int, earlier: Detector | None) -> Learner:
        sizes = [GRIDS[name][0] ** 2, *HIDDEN_NEURONS[name], OUTPUTS]
        made = Learner(sizes, np.array(STEP_UNITS), steps, random)
        if earlier:
            made.start_from(dense_layers(getattr(earlier, name).network))
        return made

    def assembled(learners: dict[str, Learner]) -> Detector:
        return Detector(*(GridNetwork(*GRIDS[name], learners[name].network()) for name in GRIDS))

    detector = start or assembled({name: learner(name, 1, None) for name in GRIDS})
    seen: list[dict[str, Examples]] = []
    for room_share, step_share in ROUNDS:
        count = round(room_share * rooms)
        jobs = next(seeds).spawn(-(-count // ROOMS_A_JOB))
        work = partial(_examples, detector, min(count, ROOMS_A_JOB))
        seen += on_all_cores(work, jobs, "rendering rooms", progress, processes=True)
        learners = {}
        for name in GRIDS:
            own_steps = round(step_share * steps * EFFORTS[name])
            learners[name] = learner(name, own_steps, start)
            examples = [each[name] for each in seen]
            _fit(learners[name], examples, own_steps, random, partial(progress, name))
        start = detector = assembled(learners)
    return detector


def true_views(hands: list[PosedHand]) -> Array:
    joints = np.array([hand.joints_mm for hand in hands]).reshape(-1, 21, 3)
    return geometry.of_hands(joints, np.array([hand.size for hand in hands], float))


def _examples(detector: Detector, rooms: int, seed: np.random.SeedSequence) -> dict[str, Examples]:
    kernel, random = DepthKernels(), np.random.default_rng(seed)
    found: dict[str, list[Examples]] = {name: [] for name in GRIDS}
    for room in random_rooms(rooms, random):
        depth_mm, camera, hands = picture_of(room, random)
        kernel.load(depth_mm[None], camera)
        seeds = detection.seed_views(kernel, depth_mm[None], camera)
        for name, views in _lessons(kernel, detector, seeds, true_views(hands), random).items():
            found[name].append((kernel.sample(views, *GRIDS[name]), _targets(views, hands)))
    return {name: _joined(parts) for name, parts in found.items()}


def _joined(parts: list[Examples]) -> Examples:
    grids, targets = zip(*parts, strict=True)
    return np.concatenate(grids), np.concatenate(targets)


def picture_of(
    room: Room, random: np.random.Generator, zoom: float = 1.0
) -> tuple[U16, Camera, list[PosedHand]]:
    """Return a depth image, its camera, and the hands that show in it."""
    # Narrow for far hands, as a window on a sharper camera would be.
    focal = max(random.uniform(110, 170), room.hands[0].joints_mm[0, 2] / random.uniform(3.5, 6))
    width, height = (round(zoom * side) for side in ROOM_SIZE)
    camera = (zoom * focal, zoom * focal, width / 2, height / 2)
    if random.random() < 0.1:
        room = replace(room, hands=[])
    depth_mm, labels = room.render(camera, (width, height), random)
    if room.hands and random.random() < 0.2:
        cut_off((depth_mm, labels), room.hands[0], camera, random)
    numbered = enumerate(room.hands, start=1)
    return depth_mm, camera, [hand for n, hand in numbered if shows(hand, labels == n, camera)]


def _lessons(
    kernel: DepthKernels,
    detector: Detector,
    seeds: Array,
    truth: Array,
    random: np.random.Generator,
) -> dict[str, Array]:
    """Return the views that each network learns from: those that it meets, and some at hands."""
    gaps_mm = np.linalg.norm(seeds["centre"][:, None] - truth["centre"], axis=2)
    chances = np.where((gaps_mm < HAND_WITHIN_MM).any(axis=1), 0.6, 25 / max(len(seeds), 1))
    candidates = detection.scouted(kernel, detector.scout, seeds)
    first, last = detection.alignments(kernel, detector.aligner, candidates)
    jittered = partial(geometry.jittered, random=random)
    for_aligner = [
        candidates,
        jittered(first, 5, 0.2, 0.06),
        jittered(truth, 20, 3, 0.15),
        jittered(truth.repeat(2), 12, 0.4, 0.1),
    ]
    for_verifier = [jittered(last.repeat(3), 6, 0.2, 0.08), jittered(truth, 10, 0.25, 0.08)]
    return {
        "scout": seeds[random.random(len(seeds)) < chances],
        "aligner": np.concatenate(for_aligner),
        "verifier": np.concatenate(for_verifier),
    }


def _targets(views: Array, hands: list[PosedHand]) -> F32:
    """Return the distance to the nearest hand in its own mm, and then the step to it."""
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
    learner: Learner,
    examples: list[Examples],
    steps: int,
    random: np.random.Generator,
    progress: Callable[[int, int], None],
) -> None:
    grids, targets = _joined(examples)
    side = math.isqrt(grids.shape[1])
    grids = grids.reshape(-1, side, side)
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
