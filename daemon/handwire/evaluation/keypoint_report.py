"""Scores a tracker's joints from colour."""

from collections.abc import Iterable, Iterator
from typing import Any

from handwire.evaluation.keypoints import FindHands, FoundHand
from handwire.frame import Frame
from handwire.tracker import Tracker

ROWS = {
    "hands": ("labelled hands", "{}"),
    "found": ("found, with the right side", "{:.1%}"),
    "found_either_side": ("found, with either side", "{:.1%}"),
    "error_2d": ("2D error, of the hand's size", "{:.2%}"),
    "error_3d_mm": ("3D error, once aligned", "{:.1f} mm"),
    "distance_error": ("error of the wrist's distance", "{:.1%}"),
}


def finder(tracker: Tracker) -> FindHands:
    def find(frames: Iterable[Frame]) -> Iterator[list[FoundHand]]:
        tracker.reset()
        for frame in frames:
            yield [
                FoundHand(hand.keypoints, hand.joints, hand.side)
                for hand in tracker.process(frame).hands
                if hand.keypoints is not None and hand.joints is not None
            ]

    return find


def score_table(scores: dict[str, Any]) -> str:
    known = [(*row, scores[key]) for key, row in ROWS.items() if scores[key] is not None]
    return "\n".join(f"{name:<32}{form.format(value)}" for name, form, value in known)
