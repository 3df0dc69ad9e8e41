"""Translates the procedural hand, and the shipped cascade, into another skeleton."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from handwire.training.depth.learner import dense_layers
from handwire.training.depth.patches import Patches
from handwire_kernels.arrays import F32, I32, Array
from handwire_kernels.cpu.pose import estimate
from handwire_kernels.pose_layout import PoseArrays, PoseRegressor

SAMPLES = 2000
STIFFNESS_MM = 12.0  # keeps each joint near its closest procedural joint
WRIST, INDEX_KNUCKLE, LITTLE_KNUCKLE = 0, 5, 17


@dataclass(frozen=True)
class HeadStart:
    """A trained stage from which training goes on, perhaps rewired for another skeleton."""

    probes: I32
    layers: list[F32]

    @classmethod
    def of(cls, stage: PoseRegressor) -> Self:
        return cls(stage.probes, dense_layers(stage.network))


class Relabelling:
    """Learnt from where the shipped model puts its joints on the labelled hands.

    Each labelled joint is a blend of those and of the palm's normal, so it turns with the hand.
    """

    def __init__(self, shipped: PoseArrays, labelled: Patches) -> None:
        self._shipped = shipped
        labelled = labelled[np.arange(0, len(labelled), max(1, len(labelled) // SAMPLES))]
        found = estimate(labelled.pixels, labelled.distances, shipped).refined
        gaps = np.linalg.norm(found[:, :, None] - labelled.joints[:, None], axis=3).mean(axis=0)
        self._nearest_own, self._nearest_shipped = gaps.argmin(axis=1), gaps.argmin(axis=0)
        self._blends = [
            _fit_blend(_terms(found, nearest), labelled.joints[:, joint] - found[:, nearest])
            for joint, nearest in enumerate(self._nearest_shipped)
        ]

    def relabelled(self, patches: Patches) -> Patches:
        poses, pairs = patches.joints, zip(self._nearest_shipped, self._blends, strict=True)
        joints = [poses[:, nearest] + blend @ _terms(poses, nearest) for nearest, blend in pairs]
        return replace(patches, joints=np.stack(joints, axis=1))

    def head_starts(self) -> list[HeadStart]:
        """Return starting weights for each stage and the judge. A joint takes its nearest one's."""
        joints, starts = len(self._blends), []
        for stage in (*self._shipped.stages, self._shipped.judge):
            probes, (first, middle, last) = stage.probes.copy(), dense_layers(stage.network)
            probes[:, 0] = np.append(self._nearest_own, joints)[probes[:, 0]]
            from_pose = np.zeros((joints, 3, first.shape[1]), np.float32)
            np.add.at(
                from_pose,
                self._nearest_own,
                first[len(probes) : -1].reshape(-1, *from_pose.shape[1:]),
            )
            first = np.vstack([first[: len(probes)], *from_pose, first[-1]])
            if stage is not self._shipped.judge:
                last = last.reshape(len(last), -1, 3)[:, self._nearest_shipped].reshape(
                    len(last), -1
                )
            starts.append(HeadStart(probes, [first, middle, last]))
        return starts


def _fit_blend(terms: F32, wanted: F32) -> F32:
    blend: Array = np.zeros(terms.shape[1])
    for _ in range(5):  # reweighted, so that hands which the model gets wrong count little
        weights = 1 / (25 + np.square(blend @ terms - wanted).sum(axis=1))
        weighted = terms * (weights / weights.sum())[:, None, None]
        normal = np.tensordot(weighted, terms, ((0, 2), (0, 2))) + STIFFNESS_MM**2 * np.eye(
            len(blend)
        )
        blend = np.linalg.solve(normal, np.tensordot(weighted, wanted, ((0, 2), (0, 1))))
    return blend.astype(np.float32)


def _terms(poses: F32, origin: int) -> F32:
    spokes = poses[:, [INDEX_KNUCKLE, LITTLE_KNUCKLE]] - poses[:, [WRIST]]
    normal = np.cross(spokes[:, 0], spokes[:, 1]) / np.float32(50)
    return np.concatenate([poses - poses[:, [origin]], normal[:, None]], axis=1)
