"""Scores joints from colour against labels, with each hand found automatically."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from handwire.datasets.keypoints import KeypointClip, LabelledHand
from handwire.frame import Frame
from handwire.result import Side
from handwire.support.parallel import Progress, no_progress
from handwire_kernels.arrays import F64, Bool

FOUND_WITHIN = 0.6  # of the longer side of the labelled joints' box


@dataclass(frozen=True)
class FoundHand:
    keypoints: F64  # (21, 2) pixels
    joints: F64  # (21, 3) metres
    side: Side


# Takes the frames of one clip in order, and gives the hands of each.
FindHands = Callable[[Iterable[Frame]], Iterable[Sequence[FoundHand]]]


@dataclass(frozen=True)
class KeypointScores:
    """One value for each labelled hand that counts. An error is NaN where it is not known."""

    is_seen: Bool  # a hand of either side was found there
    is_found: Bool  # it also has the labelled side, if there is one
    error_2d: F64  # the mean distance, over the longer side of the labelled joints' box
    error_3d_mm: F64  # the mean distance after the best similarity transform
    distance_error: F64  # of the wrist from the camera, over the true distance

    def to_dict(self, among: Bool | None = None) -> dict[str, float | None]:
        """Return the means. Errors cover the found hands, and only those `among` if it is given."""
        counted = self.is_found if among is None else self.is_found & among

        def mean(values: F64 | Bool) -> float | None:
            known = values[~np.isnan(values)]
            return float(known.mean()) if len(known) else None

        return {
            "hands": len(self.is_found),
            "found": mean(self.is_found),
            "found_either_side": mean(self.is_seen),
            "error_2d": mean(self.error_2d[counted]),
            "error_3d_mm": mean(self.error_3d_mm[counted]),
            "distance_error": mean(np.abs(self.distance_error[counted])),
        }


def score_keypoints(
    find_hands: FindHands, clips: Sequence[KeypointClip], progress: Progress = no_progress
) -> KeypointScores:
    """Score a finder. In a video, a hand counts only while all its joints are in the picture."""
    rows = []
    for done, clip in enumerate(clips, start=1):
        sizes: list[tuple[int, int]] = []
        found = list(find_hands(_frames(clip, sizes)))
        for label, size, hands in zip(clip.labels, sizes, found, strict=True):
            for truth in label.hands:
                in_view = ((truth.keypoints >= 0) & (truth.keypoints < size)).all()
                if _size(truth) > 0 and (clip.is_still or in_view):
                    rows.append(_score(truth, hands))
        progress("scoring", done, len(clips))
    is_seen, is_found, *errors = np.reshape(rows, (-1, 5)).T
    return KeypointScores(is_seen > 0, is_found > 0, *errors)


def aligned_error(found: F64, truth: F64) -> float:
    """Return the mean distance after the best rotation, scaling and shift (Umeyama, 1991)."""
    found, truth = found - found.mean(axis=0), truth - truth.mean(axis=0)
    left, strengths, right = np.linalg.svd(found.T @ truth)
    signs = np.array([1, 1, np.sign(np.linalg.det(left @ right))])  # never a mirror image
    scale = strengths @ signs / max(np.square(found).sum(), 1e-12)
    return float(np.linalg.norm(scale * found @ (left * signs) @ right - truth, axis=1).mean())


def _frames(clip: KeypointClip, sizes: list[tuple[int, int]]) -> Iterable[Frame]:
    for frame, _ in clip.frames():
        sizes.append(frame.size)
        yield frame


def _size(truth: LabelledHand) -> float:
    labelled = truth.keypoints[~np.isnan(truth.keypoints[:, 0])]
    return float(np.ptp(labelled, axis=0).max()) if len(labelled) else 0.0


def _score(truth: LabelledHand, hands: Sequence[FoundHand]) -> tuple[float, ...]:
    def offsets(hand: FoundHand) -> F64:
        return (hand.keypoints - truth.keypoints) / _size(truth)

    def miss(hand: FoundHand) -> float:
        return float(np.linalg.norm(np.nanmean(offsets(hand), axis=0)))

    near = [hand for hand in hands if miss(hand) <= FOUND_WITHIN]
    hand = min((each for each in near if truth.side in (None, each.side)), key=miss, default=None)
    if hand is None:
        return bool(near), False, np.nan, np.nan, np.nan
    error_2d = float(np.nanmean(np.linalg.norm(offsets(hand), axis=1)))
    if truth.joints is None or np.isnan(truth.joints).any():
        return True, True, error_2d, np.nan, np.nan
    ratio = float(np.linalg.norm(hand.joints[0]) / np.linalg.norm(truth.joints[0]))
    return True, True, error_2d, 1000 * aligned_error(hand.joints, truth.joints), ratio - 1
