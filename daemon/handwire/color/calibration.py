"""Adapts a colour model to one wearer and place, with no masks drawn."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from handwire.color.model import ColorModel
from handwire.color.segmenter import shrink
from handwire.color.strokes import BACKGROUND, fill_strokes
from handwire.color.training import ColorTraining, train_color
from handwire.errors import require
from handwire.frame import Frame
from handwire.parallel import Progress, no_progress
from handwire.tracker import Tracker
from handwire_kernels.arrays import U8

NEEDS_COLOR = "calibration is for colour, but the source is depth"
FRAMES = 6
LABELLING_WIDTH = 640
# Each frame is looked at in these ways and their mirror images, and the answers vote.
ZOOMS = (1.0, 0.85, 1.15)
BEHIND_M = 0.08  # what lies this far behind the hands is background
SWAPPED = np.array([0, 2, 1], np.uint8)


@dataclass(frozen=True)
class ModelLabelled:
    name: str
    bgr: U8
    labels: U8

    def load(self) -> tuple[U8, U8]:
        return self.bgr, self.labels


def spread_over(frames: Iterable[Frame], seconds: float) -> list[Frame]:
    """FRAMES of the first `seconds`, or of all if there is less, holding only a few at a time."""
    kept: list[Frame] = []
    stride = 1
    for index, frame in enumerate(frames):
        require(frame.color is not None, NEEDS_COLOR)
        if kept and frame.time_s - kept[0].time_s > seconds:
            break
        if index % stride == 0:
            kept.append(frame)
        if len(kept) > 3 * FRAMES:
            kept, stride = kept[::2], 2 * stride
    return [
        kept[i] for i in np.linspace(0, len(kept) - 1, min(FRAMES, len(kept))).round().astype(int)
    ]


def calibrate(
    frames: Sequence[Frame],
    base: ColorModel,
    strokes: tuple[U8, U8] | None = None,
    progress: Progress = no_progress,
) -> ColorModel:
    """`strokes` is a frame, and strokes on it."""
    sketches = [strokes] if strokes else []
    unsketched = [
        frame
        for frame in frames
        if not strokes or not np.array_equal(frame.images["color"], strokes[0])
    ]
    if not strokes and frames[0].depth_mm is not None:
        with Tracker(backend="cpu") as tracker:
            found = {frame.index: _sketch_from_depth(tracker, frame) for frame in frames[::2]}
        sketches = list(filter(None, found.values()))
        unsketched = [frame for frame in frames if not found.get(frame.index)]
    with Tracker(base, backend="cpu") as tracker:
        given = [_from_strokes(tracker, *sketch) for sketch in sketches]
    teacher = train_color(given, ColorTraining(), base, progress) if given else base

    with Tracker(teacher, backend="cpu") as tracker:
        voted = [_by_vote(tracker, frame) for frame in unsketched]
    examples = given + [example for example in voted if example.labels.any()]
    require(
        given or len(examples) >= len(frames) / 2,
        "too few hands were found to learn from; keep both in view, or give --strokes",
    )
    return train_color(examples, ColorTraining(), base, progress)


def _from_strokes(tracker: Tracker, bgr: U8, strokes: U8) -> ModelLabelled:
    guess = tracker.process(Frame(bgr, still=True)).mask
    return ModelLabelled("strokes", bgr, fill_strokes(bgr, strokes, guess))


def _sketch_from_depth(tracker: Tracker, frame: Frame) -> tuple[U8, U8] | None:
    """Skeletons stand in for strokes."""
    depth_mm = frame.images["depth_mm"]
    result = tracker.process(Frame(None, depth_mm, frame.intrinsics, still=True))
    if not result.hands:
        return None
    farthest_m = max(hand.joints[:, 2].max() for hand in result.hands if hand.joints is not None)
    strokes = np.asarray(cv2.erode(result.mask, np.ones((5, 5), np.uint8)), np.uint8)
    strokes[depth_mm > 1000 * (farthest_m + BEHIND_M)] = BACKGROUND
    return (frame.images["color"], strokes) if (strokes % BACKGROUND).any() else None


def _by_vote(tracker: Tracker, frame: Frame) -> ModelLabelled:
    bgr = shrink(frame.images["color"], LABELLING_WIDTH)
    size = bgr.shape[1::-1]
    votes = np.zeros((3, *bgr.shape[:2]), np.uint8)
    for zoom in ZOOMS:
        warp = cv2.getRotationMatrix2D((size[0] / 2, size[1] - 1), 0, zoom)
        view = np.asarray(
            cv2.warpAffine(bgr, warp, size, borderMode=cv2.BORDER_REPLICATE), np.uint8
        )
        plain, mirrored = (
            tracker.process(Frame(each, still=True)).mask for each in (view, view[:, ::-1].copy())
        )
        for mask in (plain, SWAPPED[mirrored[:, ::-1]]):
            # What a zoomed view does not show gets no vote.
            back = cv2.warpAffine(
                mask, warp, size, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP, borderValue=(255,)
            )
            votes += back == np.arange(3)[:, None, None]
    labels = (1 + votes[1:].argmax(axis=0)) * (votes[1] + votes[2] >= votes[0])
    return ModelLabelled(f"frame {frame.index}", bgr, labels.astype(np.uint8))
