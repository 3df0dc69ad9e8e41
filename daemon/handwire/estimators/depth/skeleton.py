"""Keeps bones at lengths that hands have."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from handwire.estimators.anatomy import BONES, MEDIAPIPE_JOINTS
from handwire_kernels.arrays import F32, I32
from handwire_kernels.jit import jit
from handwire_kernels.subroutine import subroutine

ROUNDS = 12


@dataclass(frozen=True)
class Skeleton:
    names: tuple[str, ...]
    bones: I32  # (joints - 1, 2)
    shares: F32  # (bones, 2): each bone's least and greatest share of the total length

    @classmethod
    def learn(cls, names: tuple[str, ...], poses: F32) -> Self:
        """Take as bones the tree of joint pairs whose distances vary least."""
        from scipy.sparse.csgraph import minimum_spanning_tree

        poses = poses[:: max(1, len(poses) // 2000)]
        distances = np.linalg.norm(poses[:, :, None] - poses[:, None], axis=3)
        costs = distances.std(axis=0) + 0.02 * distances.mean(axis=0) + 1e-3
        bones = np.stack(minimum_spanning_tree(np.triu(costs, 1)).nonzero(), axis=1)
        lengths = distances[:, bones[:, 0], bones[:, 1]] + 1e-3
        shares = np.percentile(lengths / lengths.sum(axis=1, keepdims=True), [1, 99], axis=0)
        return cls(names, bones.astype(np.int32), np.ascontiguousarray(shares.T, np.float32))

    def lines(self) -> list[list[int]]:
        """Return the pairs of joints to draw. Learnt bones need not look like a hand's."""
        return BONES if self.names == MEDIAPIPE_JOINTS else self.bones.tolist()

    def plausible(self, poses: F32) -> F32:
        by_joint = poses.transpose(1, 2, 0).copy()
        _relax(by_joint, self.bones, self.shares)
        return by_joint.transpose(2, 0, 1).copy()


@jit
def _relax(points: F32, bones: I32, shares: F32) -> None:
    """`points` is (joints, 3, poses), so that many poses share each instruction."""
    count = points.shape[2]
    totals, pulls = np.empty(count, np.float64), np.empty(count, np.float64)
    for _ in range(ROUNDS):
        for pose in range(count):
            totals[pose] = 0
        for bone in range(len(bones)):
            first, second = np.uint64(bones[bone, 0]), np.uint64(bones[bone, 1])
            for pose in range(count):
                totals[pose] += _length(points, first, second, pose)
        for bone in range(len(bones)):
            first, second = np.uint64(bones[bone, 0]), np.uint64(bones[bone, 1])
            least, most = shares[bone, 0], shares[bone, 1]
            for pose in range(count):
                length = _length(points, first, second, pose)
                pulls[pose] = (
                    1 - min(max(length, least * totals[pose]), most * totals[pose]) / length
                )
            for axis in range(3):
                for pose in range(count):
                    pull = (
                        (points[second, axis, pose] - points[first, axis, pose]) * pulls[pose] / 2
                    )
                    points[first, axis, pose] += pull
                    points[second, axis, pose] -= pull


@subroutine
def _length(points: F32, first: np.uint64, second: np.uint64, pose: int) -> float:
    squared = 1e-6
    for axis in range(3):
        squared += (points[first, axis, pose] - points[second, axis, pose]) ** 2
    return math.sqrt(squared)
