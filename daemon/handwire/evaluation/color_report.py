"""Reports on colour models."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from handwire.datasets.color import Example
from handwire.estimators.masks.model import ColorModel
from handwire.evaluation.color_scores import CLASSES
from handwire.evaluation.pictures import WORST_FRAMES, contact_sheet, overlay
from handwire.frame import Frame
from handwire.result import Result
from handwire.support.parallel import on_all_cores
from handwire.tracker import Tracker
from handwire_kernels.arrays import U8


def score_table(scores: dict[str, Any]) -> str:
    lines = [f"frames         {scores['frames']}", f"hand F1        {scores['hand_f1']:.3f}"]
    if scores["confusion"] is None:
        return "\n".join([*lines, "Binary masks name no side, so sides are not scored."])
    lines += [f"left/right F1  {scores['left_right_f1']:.3f}", ""]
    lines.append("true \\ found" + "".join(f"{name:>12}" for name in CLASSES))
    for name, row in zip(CLASSES, scores["confusion"], strict=True):
        lines.append(f"{name:<12}" + "".join(f"{share:12.3f}" for share in row))
    return "\n".join(lines)


def worst_frames(tracker: Tracker, examples: Sequence[Example], f1: list[float]) -> U8:
    pictures = []
    for index in np.argsort(f1)[:WORST_FRAMES].tolist():
        bgr, labels = examples[index].load()
        predicted = tracker.process(Frame(bgr, still=True)).mask
        caption = f"F1 {f1[index]:.2f}  {examples[index].name}"
        pictures.append((overlay(bgr, predicted, labels), caption))
    return contact_sheet(pictures)


def before_and_after(
    frames: Sequence[Frame], before: ColorModel, after: ColorModel, **options: Any
) -> tuple[U8, list[str]]:
    """Return a picture with a row for each model, and a line of text about each."""
    pictures, lines = [], []

    def track(model: ColorModel) -> list[Result]:
        with Tracker(model, backend="cpu", **options) as tracker:
            return [tracker.process(Frame(frame.color, still=True)) for frame in frames]

    for name, results in zip(
        ("before", "after"), on_all_cores(track, [before, after]), strict=True
    ):
        for frame, result in zip(frames, results, strict=True):
            pictures.append(
                (overlay(frame.images["color"], result.mask), f"{name}, frame {frame.index}")
            )
        confidences = [hand.confidence for result in results for hand in result.hands]
        lines.append(
            f"{name:<7}{len(confidences)} hands in {len(frames)} frames, "
            f"mean confidence {np.mean(confidences or [0]):.2f}"
        )
    return contact_sheet(pictures, len(frames)), lines
