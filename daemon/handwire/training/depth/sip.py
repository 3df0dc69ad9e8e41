"""Grows the randomised decision forest with segmentation index points (algorithms 1 and 2)."""

from dataclasses import dataclass

import numpy as np

from handwire.support.parallel import Progress, on_all_cores
from handwire.training.depth.joint_distances import divide, joint_distances
from handwire.training.depth.patches import Patches
from handwire_kernels.arrays import F32, F64, I8, I32, U8, Array
from handwire_kernels.cpu.pose import sip_feature, sip_pixel
from handwire_kernels.jit import jit
from handwire_kernels.pose_layout import (
    DIVISION,
    FAR,
    LEAF,
    PATCH_STEP_MM,
    SIP_NODE,
    SIP_STEPS_PER_MM,
    SPLIT,
    SipForest,
)

CANDIDATES = 96  # features tried at a split
THRESHOLD_STEP_MM = 8
BINS = 4 * FAR // THRESHOLD_STEP_MM + 1
MIN_GAIN_SHARE = 0.02  # of the variance at the node
SPLITS_A_DIVISION = 3
SUBSET_SIZE = 10_000  # section 3.3: each level of division adds this many samples
LEAVES_A_JOINT = 800  # at most, in a tree; it bounds the model's size
MIN_SAMPLES = 8
CLUSTERING_SAMPLES = 200
VOTE_SOFTNESS_MM = 10.0


@dataclass(frozen=True)
class SipTraining:
    trees: int = 8
    geodesic: bool = False
    fixed_topology: bool = False  # the Latent Regression Forest: every node divides joints alike


def train_forest(
    patches: Patches,
    bones: I32,
    training: SipTraining,
    seed: np.random.SeedSequence,
    progress: Progress,
) -> SipForest:
    distances = joint_distances(
        patches.pixels, patches.distances, patches.joints, bones, training.geodesic
    )
    typical = np.rint(distances.mean(axis=0, keepdims=True)).astype(np.uint8)

    def grow(tree_seed: np.random.SeedSequence) -> Array:
        random = np.random.default_rng(tree_seed)
        order = random.permutation(len(patches)).astype(np.int32)
        fewest = max(MIN_SAMPLES, len(patches) // LEAVES_A_JOINT)
        divided_by = (
            np.broadcast_to(typical, distances.shape) if training.fixed_topology else distances
        )
        return _grow_tree(patches.pixels, patches.joints, divided_by, order, fewest, random)

    trees = list(on_all_cores(grow, seed.spawn(training.trees), "SIP forest", progress))
    roots = np.cumsum([0, *map(len, trees[:-1])]).astype(np.int32)
    for tree, root in zip(trees, roots, strict=True):
        tree["left"][tree["kind"] != LEAF] += root
    return SipForest(np.concatenate(trees), roots, patches.joints.shape[1])


@jit
def _grow_tree(
    pixels: I8, poses: F32, distances: U8, order: I32, fewest: int, random: np.random.Generator
) -> Array:
    """Grow a tree. A node holds ascending ranks into `order`, so its first subsets are a prefix."""
    nodes = np.zeros(4 * poses.shape[1] * (len(order) // fewest + 1), SIP_NODE)
    used = 1
    everyone, all_joints = (
        np.arange(len(order)).astype(np.int32),
        np.arange(poses.shape[1]).astype(np.int32),
    )
    # A node, its ranks and joints, its SIP, its level of division, and the splits in that level.
    pending = [(0, everyone, all_joints, np.zeros(3, np.int64), 1, 0)]
    while pending:
        at, ranks, joints, sip, level, splits = pending.pop()
        node = nodes[at]
        allotted = len(ranks)
        if len(joints) > 2:
            allotted = max(
                int(np.searchsorted(ranks, level * SUBSET_SIZE)), min(len(ranks), 8 * fewest)
            )
        samples = order[ranks[:allotted]]
        if len(joints) == 1:
            positions = _centroids(poses, samples, joints)
            variance = np.square(positions - sip / SIP_STEPS_PER_MM).sum() / len(samples)
            node["kind"], node["joint"] = LEAF, joints[0]
            node["value"] = max(1, int(1000 / (1 + variance / VOTE_SOFTNESS_MM**2)))
            continue

        with_first = divide(distances, samples[:CLUSTERING_SAMPLES], joints)
        groups = (joints[with_first], joints[~with_first])
        targets = np.hstack(
            (_centroids(poses, samples, groups[0]), _centroids(poses, samples, groups[1]))
        )
        node["left"] = used
        used += 2
        if splits < SPLITS_A_DIVISION and len(ranks) >= 2 * fewest:
            x, y = sip_pixel(sip[0]), sip_pixel(sip[1])
            smallest = max(1, fewest * allotted // len(ranks))
            gain, probes, threshold = _best_split(
                pixels, samples, targets, x, y, len(joints), smallest, random
            )
            goes_right = _features(pixels, order[ranks], x, y, probes) >= threshold
            if gain > MIN_GAIN_SHARE and fewest <= goes_right.sum() <= len(ranks) - fewest:
                node["kind"], node["value"] = SPLIT, threshold
                node["probes"][:] = probes
                pending.append((used - 2, ranks[~goes_right], joints, sip, level, splits + 1))
                pending.append((used - 1, ranks[goes_right], joints, sip, level, splits + 1))
                continue

        node["kind"] = DIVISION
        means = targets.sum(axis=0) / len(targets)  # equation 6
        for side in range(2):
            child_sip = np.rint(means[3 * side : 3 * side + 3] * SIP_STEPS_PER_MM).astype(np.int64)
            nodes[used - 2 + side]["shift"][:] = child_sip - sip
            pending.append((used - 2 + side, ranks, groups[side], child_sip, level + 1, 0))
    return nodes[:used].copy()


@jit
def _centroids(poses: F32, samples: I32, joints: I32) -> F64:
    centroids = np.zeros((len(samples), 3))
    for row, sample in enumerate(samples):
        for joint in joints:
            for axis in range(3):
                centroids[row, axis] += poses[sample, joint, axis] / len(joints)
    return centroids


@jit
def _features(pixels: I8, samples: I32, x: int, y: int, probes: I8) -> I32:
    features = np.empty(len(samples), np.int32)
    for row, sample in enumerate(samples):
        features[row] = sip_feature(pixels[sample], x, y, probes)
    return features


@jit
def _best_split(
    pixels: I8,
    samples: I32,
    targets: F64,
    x: int,
    y: int,
    joints: int,
    smallest: int,
    random: np.random.Generator,
) -> tuple[float, I8, int]:
    """Return the best candidate's gain (equation 3) over the trace, its probes and threshold."""
    reach = (18 + 1.2 * joints) / PATCH_STEP_MM  # a smaller part of the hand is probed closer
    probes = np.rint(np.clip(random.normal(0, reach, (CANDIDATES, 4)), -60, 60)).astype(np.int8)
    centred = targets - targets.sum(axis=0) / len(targets)
    bins = np.zeros((CANDIDATES, BINS, 8), np.float32)  # six sums and a count
    addend = np.ones(8, np.float32)
    for row, sample in enumerate(samples):
        patch = pixels[sample]
        for axis in range(6):
            addend[axis] = centred[row, axis]
        for candidate in range(CANDIDATES):
            feature = sip_feature(patch, x, y, probes[candidate])
            bin_index = np.uint64(feature + 2 * FAR) // np.uint64(THRESHOLD_STEP_MM)
            for axis in range(8):
                bins[candidate, bin_index, axis] += addend[axis]

    best, chosen, threshold = 0.0, 0, 0
    left = np.empty(7)
    for candidate in range(CANDIDATES):
        left[:] = 0
        for index in range(BINS - 1):
            if not bins[candidate, index, 6]:
                continue
            squared = 0.0
            for axis in range(7):
                left[axis] += bins[candidate, index, axis]
                squared += left[axis] ** 2 * (axis < 6)
            right = len(samples) - left[6]
            if min(left[6], right) >= smallest:
                # With centred targets the two sides' sums are opposite.
                gain = squared * (1 / left[6] + 1 / right)
                if gain > best:
                    best, chosen = gain, candidate
                    threshold = (index + 1) * THRESHOLD_STEP_MM - 2 * FAR
    return best / max(np.square(centred).sum(), 1e-9), probes[chosen].copy(), threshold
