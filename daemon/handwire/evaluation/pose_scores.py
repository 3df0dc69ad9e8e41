"""Scores joints against labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from handwire.datasets.pose import PoseDataset
from handwire.datasets.pose_labels import read_labels
from handwire.errors import require
from handwire.support.camera import to_camera
from handwire.support.parallel import Progress, no_progress
from handwire.tracker import Tracker
from handwire_kernels.arrays import F64, Array

FOUND_WITHIN_MM = 100  # of the labelled hand's centre
SUCCESS_MM = 40
CURVE_MM = np.arange(0, 81)


@dataclass(frozen=True)
class PoseScores:
    joint_names: tuple[str, ...]
    truth_mm: F64  # (frames, joints, 3)
    found_mm: F64  # the same; not a number where the hand was missed
    sides_right: int | None = None
    extra_hands: int | None = None

    @property
    def errors_mm(self) -> F64:
        return np.asarray(np.linalg.norm(self.found_mm - self.truth_mm, axis=2))

    def within(self, limits_mm: Array) -> F64:
        """Return the share of all frames whose worst joint is within each limit."""
        return np.asarray((self.errors_mm.max(axis=1) <= limits_mm[:, None]).mean(axis=1))

    def to_dict(self) -> dict[str, Any]:
        """Return the scores. Means leave out missed hands; `within` counts them as failures."""
        errors = self.errors_mm[~np.isnan(self.errors_mm[:, 0])]
        per_joint = errors.mean(axis=0).tolist() if len(errors) else [None] * errors.shape[1]
        return {
            "frames": len(self.truth_mm),
            "missed": len(self.truth_mm) - len(errors),
            "extra_hands": self.extra_hands,
            "side_right": None
            if self.sides_right is None
            else self.sides_right / max(len(errors), 1),
            "mean_error_mm": float(errors.mean()) if len(errors) else None,
            "within_40_mm": float(self.within(np.array([SUCCESS_MM]))[0]),
            "joint_errors_mm": dict(zip(self.joint_names, per_joint, strict=True)),
        }


def score_pose(
    tracker: Tracker, dataset: PoseDataset, progress: Progress = no_progress
) -> PoseScores:
    """Score each frame as a still, on the joints that the model and the labels both name."""
    known = tracker.prepare(dataset.examples[0].frame()).joint_names
    names = tuple(name for name in dataset.joint_names if name in known)
    require(
        names,
        "the model and the data set have no joint name in common; joint_names.txt gives names",
    )
    ours, theirs = [known.index(n) for n in names], [dataset.joint_names.index(n) for n in names]
    truth = np.stack([example.joints_mm[theirs] for example in dataset.examples])
    found = np.full_like(truth, np.nan)
    sides_right = extra_hands = 0
    for index, example in enumerate(dataset.examples):
        hands = tracker.process(example.frame()).hands
        poses = [1000 * hand.joints for hand in hands if hand.joints is not None]
        gaps = [
            np.linalg.norm(pose.mean(axis=0) - example.joints_mm.mean(axis=0)) for pose in poses
        ]
        extra_hands += len(hands)
        if gaps and min(gaps) <= FOUND_WITHIN_MM:
            nearest = int(np.argmin(gaps))
            found[index] = poses[nearest][ours]
            sides_right += hands[nearest].side == example.side
            extra_hands -= 1
        progress("scoring", index + 1, len(truth))
    return PoseScores(names, truth, found, sides_right, extra_hands)


def score_predictions(file: Path, dataset: PoseDataset) -> PoseScores:
    """Score another program's results: one line per frame, with u, v and depth for each joint."""
    truth = np.stack([example.joints_mm for example in dataset.examples])
    pixels = read_labels(file).values
    require(
        pixels.shape == truth.shape,
        f"{file}: {len(pixels)} frames of {pixels.shape[1]} joints, "
        f"but the labels have {len(truth)} of {truth.shape[1]}",
    )
    found = [
        to_camera(pose, each.camera) for pose, each in zip(pixels, dataset.examples, strict=True)
    ]
    return PoseScores(dataset.joint_names, truth, np.stack(found))
