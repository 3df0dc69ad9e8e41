"""Names the joints, and keeps bones at lengths that hands have."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from handwire_kernels.arrays import F32, I32
from handwire_kernels.jit import jit

DIGITS = ("thumb", "index", "middle", "ring", "little")
MEDIAPIPE_JOINTS = (
    "wrist",
    *(f"thumb_{part}" for part in ("cmc", "mcp", "ip", "tip")),
    *(f"{digit}_{part}" for digit in DIGITS[1:] for part in ("mcp", "pip", "dip", "tip")),
)
ROUNDS = 12


@dataclass(frozen=True)
class Skeleton:
    names: tuple[str, ...]
    bones: I32  # (joints - 1, 2)
    shares: F32  # (bones, 2): each bone's least and greatest share of the total length

    @classmethod
    def learn(cls, names: tuple[str, ...], poses: F32) -> Self:
        """Bones are the tree of joint pairs whose distances vary least."""
        from scipy.sparse.csgraph import minimum_spanning_tree

        poses = poses[:: max(1, len(poses) // 2000)]
        distances = np.linalg.norm(poses[:, :, None] - poses[:, None], axis=3)
        costs = distances.std(axis=0) + 0.02 * distances.mean(axis=0) + 1e-3
        bones = np.stack(minimum_spanning_tree(np.triu(costs, 1)).nonzero(), axis=1)
        lengths = distances[:, bones[:, 0], bones[:, 1]] + 1e-3
        shares = np.percentile(lengths / lengths.sum(axis=1, keepdims=True), [1, 99], axis=0)
        return cls(names, bones.astype(np.int32), np.ascontiguousarray(shares.T, np.float32))

    def plausible(self, poses: F32) -> F32:
        return _relax(poses.copy(), self.bones, self.shares)


@jit
def _relax(poses: F32, bones: I32, shares: F32) -> F32:
    for pose in poses:
        for _ in range(ROUNDS):
            total = 0.0
            for first, second in bones:
                total += _length(pose, first, second)
            for index, (first, second) in enumerate(bones):
                length = _length(pose, first, second)
                wanted = min(max(length, shares[index, 0] * total), shares[index, 1] * total)
                for axis in range(3):
                    pull = (pose[second, axis] - pose[first, axis]) * (1 - wanted / length) / 2
                    pose[first, axis] += pull
                    pose[second, axis] -= pull
    return poses


@jit
def _length(pose: F32, first: int, second: int) -> float:
    squared = 1e-6
    for axis in range(3):
        squared += (pose[first, axis] - pose[second, axis]) ** 2
    return math.sqrt(squared)
