"""What pose training reads: patches of right hands as the detector would frame them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from handwire.datasets.pose import PoseExample
from handwire.estimators.depth import detection
from handwire.estimators.depth import views as geometry
from handwire.estimators.depth.detection import Detector
from handwire.support.parallel import Progress, on_all_cores
from handwire.synthetic.rooms import cut_off, random_rooms, shows
from handwire.training.depth.detector import picture_of, true_views
from handwire_kernels.arrays import F32, F64, I8, Array
from handwire_kernels.cpu.depth import DepthKernels
from handwire_kernels.pose_layout import PATCH_SIDE

FRAMES_A_JOB = 1000
WINDOW_MM = 320  # of a generated room, around the hand, in its own mm
MAX_MISS_MM = 60  # a view that ends up farther from the hand teaches nothing
NOWHERE_MM = 5000.0

Job = tuple[int, np.random.SeedSequence]  # how many rooms, and their seed


@dataclass(frozen=True)
class Patches:
    pixels: I8  # (n, PATCH_SIDE ** 2)
    distances: F32  # (n,)
    joints: F32  # (n, joints, 3) hand mm

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, rows: slice | Array) -> "Patches":
        return Patches(self.pixels[rows], self.distances[rows], self.joints[rows])

    @classmethod
    def gather(cls, parts: Iterable["Patches"], most: int, joints: int) -> Self:
        """Join the parts in one allocation, so that the patches are never in memory twice."""
        pixels = np.empty((most, PATCH_SIDE**2), np.int8)
        distances, poses = np.empty(most, np.float32), np.empty((most, joints, 3), np.float32)
        count = 0
        for part in parts:
            rows = slice(count, count := count + len(part))
            pixels[rows], distances[rows], poses[rows] = part.pixels, part.distances, part.joints
        return cls(pixels[:count], distances[:count], poses[:count])


def generated_patches(
    detector: Detector, count: int, seed: np.random.SeedSequence, progress: Progress
) -> Iterable[Patches]:
    """Yield at most `count` patches of generated hands. Hidden hands are left out."""
    return _in_jobs(partial(_generate, detector), count, seed, progress)


def detected_patches(
    detector: Detector, rooms: int, seed: np.random.SeedSequence, progress: Progress
) -> Iterable[Patches]:
    """Return all that the detector takes for hands in whole rooms, rightly or not."""
    return _in_jobs(partial(_detect, detector), rooms, seed, progress)


def _in_jobs(
    work: Callable[[Job], Patches], count: int, seed: np.random.SeedSequence, progress: Progress
) -> Iterable[Patches]:
    sizes = np.diff([*range(0, count, FRAMES_A_JOB), count]).tolist()
    jobs = list(zip(sizes, seed.spawn(len(sizes)), strict=True))
    return on_all_cores(work, jobs, "rendering", progress, processes=True)


def labelled_patches(
    detector: Detector,
    examples: Sequence[PoseExample],
    copies: int,
    seed: np.random.SeedSequence,
    progress: Progress,
) -> Iterable[Patches]:
    """Yield `copies` patches of each frame, each shifted, turned and zoomed anew."""
    step = max(1, FRAMES_A_JOB // copies)
    chunks = [examples[start : start + step] for start in range(0, len(examples), step)]
    jobs = list(zip(chunks, seed.spawn(len(chunks)), strict=True))
    return on_all_cores(partial(_read, detector, copies), jobs, "reading", progress, processes=True)


def _generate(detector: Detector, job: Job) -> Patches:
    random, kernel, parts = np.random.default_rng(job[1]), DepthKernels(), []
    for room in random_rooms(job[0], random, spread=0):  # a view looks straight at its hand anyway
        hand = room.hands[0]
        depth = hand.joints_mm[:, 2].mean()
        pixel_mm = max(depth / random.uniform(220, 500), hand.size * random.uniform(2.0, 2.9))
        side = round(WINDOW_MM * hand.size / pixel_mm)
        camera = (depth / pixel_mm, depth / pixel_mm, side / 2, side / 2)
        depth_mm, labels = room.render(camera, (side, side), random)
        if random.random() < 0.12:
            cut_off((depth_mm, labels), hand, camera, random)
        if shows(hand, labels == 1, camera):
            kernel.load(depth_mm[None], camera)
            views = geometry.jittered(true_views([hand]), 7, 0.2, 0.08, random)
            views = detection.followed(kernel, [detector.verifier], views)
            parts.append(_cut(kernel, views, hand.joints_mm, hand.is_left, random))
    return Patches.gather(parts, job[0], 21)


def _detect(detector: Detector, job: Job) -> Patches:
    random, kernel, parts = np.random.default_rng(job[1]), DepthKernels(), []
    for room in random_rooms(job[0], random):
        depth_mm, camera, hands = picture_of(room, random, zoom=random.uniform(1, 2))
        views = detection.detect(kernel, detector, depth_mm[None], camera).views
        truths = np.array([*(hand.joints_mm for hand in hands), np.full((21, 3), NOWHERE_MM)])
        gaps_mm = np.linalg.norm(views["centre"][:, None] - truths.mean(axis=1), axis=2)
        nearest = gaps_mm.argmin(axis=1)
        views["right"][np.array([*(hand.is_left for hand in hands), False])[nearest]] *= -1
        joints = geometry.into_view(views, truths[nearest])
        parts.append(Patches(kernel.sample(views), views["distance"], joints))
    return Patches.gather(parts, detection.FINALISTS * job[0], 21)


def _read(
    detector: Detector, copies: int, job: tuple[Sequence[PoseExample], np.random.SeedSequence]
) -> Patches:
    random, kernel, parts = np.random.default_rng(job[1]), DepthKernels(), []
    for example in job[0]:
        kernel.load(example.frame().images["depth_mm"][None], example.camera)
        start = geometry.aimed(example.joints_mm.mean(axis=0)[None], np.eye(3)[1:2], np.ones(1))
        views = detection.followed(
            kernel, [*[detector.aligner] * 3, detector.verifier], start
        ).repeat(copies)
        parts.append(_cut(kernel, views, example.joints_mm, example.side == "left", random))
    return Patches.gather(parts, len(job[0]) * copies, len(job[0][0].joints_mm))


def _cut(
    kernel: DepthKernels, views: Array, joints_mm: F64, is_left: bool, random: np.random.Generator
) -> Patches:
    views = geometry.jittered(views, 4, 0.12, 0.05, random)
    if is_left:
        views = geometry.mirrored(views)
    joints = geometry.into_view(views, joints_mm)
    is_near = np.linalg.norm(joints.mean(axis=1), axis=1) < MAX_MISS_MM
    return Patches(kernel.sample(views[is_near]), views["distance"][is_near], joints[is_near])
