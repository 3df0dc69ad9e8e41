"""Scores masks against labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from handwire.datasets.color import Example
from handwire.datasets.masks import UNSIDED
from handwire.frame import Frame
from handwire.support.parallel import Progress, no_progress
from handwire.tracker import Tracker
from handwire_kernels.arrays import U8, Array

CLASSES = ("background", "left", "right")

# Another person's hands count as background. Row 3 is a hand of unknown side.
_ROW_OF_LABEL = np.zeros(256, np.uint8)
_ROW_OF_LABEL[[1, 2, UNSIDED]] = 1, 2, 3


@dataclass(frozen=True)
class ColorScores:
    counts: Array  # (frames, true class or unsided, predicted class) pixels

    @property
    def has_sides(self) -> bool:
        return not self.counts[:, 3].any()

    @property
    def hand_f1(self) -> float:
        """Hand against background, whatever the side."""
        return self._f1(self.counts[:, 1:, 1:].sum())

    @property
    def left_right_f1(self) -> float:
        return self._f1(self.counts[:, 1, 1].sum() + self.counts[:, 2, 2].sum())

    def _f1(self, correct: int) -> float:
        total = self.counts[:, 1:].sum() + self.counts[:, :, 1:].sum()
        return float(2 * correct / total) if total else 1.0

    def frame_f1(self) -> list[float]:
        frames = (ColorScores(counts[None]) for counts in self.counts)
        return [frame.left_right_f1 if self.has_sides else frame.hand_f1 for frame in frames]

    def to_dict(self) -> dict[str, Any]:
        """Return the scores. `confusion` is the paper's table 1, with a row per true class."""
        counts = self.counts.sum(axis=0)[:3]
        confusion = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        return {
            "frames": len(self.counts),
            "hand_f1": self.hand_f1,
            "left_right_f1": self.left_right_f1 if self.has_sides else None,
            "confusion": confusion.tolist() if self.has_sides else None,
        }


def count_pixels(labels: U8, predicted: U8) -> Array:
    pairs = 3 * _ROW_OF_LABEL[labels] + predicted
    return np.bincount(pairs.ravel(), minlength=12).reshape(4, 3)


def score_color(
    tracker: Tracker, examples: Sequence[Example], progress: Progress = no_progress
) -> ColorScores:
    """Score each frame as a still, at its own size."""
    counts = []
    for example in examples:
        bgr, labels = example.load()
        counts.append(count_pixels(labels, tracker.process(Frame(bgr, still=True)).mask))
        progress("scoring", len(counts), len(examples))
    return ColorScores(np.stack(counts))
