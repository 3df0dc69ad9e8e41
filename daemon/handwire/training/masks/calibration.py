"""Adapts a colour model to one wearer and place, with no masks drawn."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from handwire.errors import require
from handwire.estimators.base import Options
from handwire.estimators.forests.segmenter import shrink
from handwire.estimators.framing import Framing
from handwire.estimators.masks.model import ColorModel
from handwire.frame import Frame
from handwire.result import MASK_VALUES
from handwire.support.choices import View
from handwire.support.parallel import Progress, no_progress
from handwire.tracker import Tracker
from handwire.training.masks.color_model import ColorTraining, train_color
from handwire.training.masks.strokes import BACKGROUND, fill_strokes
from handwire_kernels.arrays import U8

NEEDS_COLOR = "calibration is for colour, but the source is depth"
FRAMES = 6
LABELLING_WIDTH = 640
# Each frame is looked at in these ways and their mirror images, and the answers vote.
ZOOMS = (1.0, 0.85, 1.15)
BEHIND_M = 0.08  # what lies this far behind the hands is background
SWAPPED = np.array([0, 2, 1, BACKGROUND], np.uint8)
FAINT_CONFIDENCE = 0.6
MIN_AGREEMENT = 0.85  # of the base model with the strokes, for it to label the other frames
EFFORT_IF_AGREED = 0.35  # labels that the base model all but has already are soon learnt
REPEATS = 3  # of a painted frame, so that training on it alone lasts long enough to change sides


@dataclass(frozen=True)
class ModelLabelled:
    name: str
    bgr: U8
    labels: U8

    def load(self) -> tuple[U8, U8]:
        return self.bgr, self.labels


def spread_over(frames: Iterable[Frame], seconds: float) -> list[Frame]:
    """Pick frames evenly from the first `seconds`, holding only a few in memory at a time."""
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
    **options: Any,
) -> ColorModel:
    """Return `base` adapted to these frames, as a tracker with these `options` will see them.

    `strokes` is a frame, and the strokes on it.
    """
    given_options = Options(**options)
    framing = Framing.of(Frame(frames[0].color), given_options.rotate)
    frames = [framing.upright(frame) for frame in frames if frame.size == framing.size]
    sketches = []
    if strokes:
        bgr, painted = map(framing.upright_image, strokes)
        # Models learn sides as they look, and the tracker swaps them for a mirrored picture.
        sketches = [(bgr, SWAPPED[painted] if given_options.mirrored else painted)]
    view = _view_of(frames, base) if given_options.view == "auto" else given_options.view
    if not strokes and frames[0].depth_mm is not None:
        with Tracker(backend="cpu") as tracker:
            sketches = list(filter(None, (_sketch_from_depth(tracker, f) for f in frames[::2])))
    unsketched = [
        frame.images["color"]
        for frame in frames
        if not any(np.array_equal(frame.images["color"], bgr) for bgr, _ in sketches)
    ]
    with _labeller(base, view) as tracker:
        guesses = [_by_vote(tracker, bgr) for bgr, _ in sketches]
        voted = [_by_vote(tracker, bgr) for bgr in unsketched]
    given = [_corrected(guess, s, base) for guess, (_, s) in zip(guesses, sketches, strict=True)]
    before, after = (_pixels(each) for each in (guesses, given))
    is_taught = min(_share_kept(after, before), _share_kept(before, after)) < MIN_AGREEMENT
    if is_taught:
        teacher = train_color(given * REPEATS, ColorTraining(pool_size=len(given)), base, progress)
        with _labeller(teacher, "worn") as tracker:
            taught = [_by_vote(tracker, bgr) for bgr in unsketched]
        # A model that has learnt one frame draws worse outlines than the base model. So where the
        # strokes only added hands, the base model still labels the frames in which it has them.
        only_added = _share_kept(before, after) >= MIN_AGREEMENT
        voted = [
            own if only_added and _has_hands_of(own, other) else other
            for own, other in zip(voted, taught, strict=True)
        ]
    examples = given + [example for example in voted if example.labels.any()]
    require(
        given or len(examples) >= len(frames) / 2,
        "too few hands were found to learn from; keep both in view, or give --strokes",
    )
    effort = 1.0 if is_taught else EFFORT_IF_AGREED
    return train_color(examples, ColorTraining(effort=effort), base, progress)


def _labeller(model: ColorModel, view: View, min_confidence: float | None = None) -> Tracker:
    return Tracker(model, backend="cpu", estimate="masks", view=view, min_confidence=min_confidence)


def _view_of(frames: Sequence[Frame], base: ColorModel) -> View:
    with _labeller(base, "auto") as tracker:
        results = [tracker.process(Frame(frame.color, still=True)) for frame in frames]
    views = [result.view for result in results if result.hands]
    return "facing" if views.count("facing") > views.count("worn") else "worn"


def _corrected(guess: ModelLabelled, painted: U8, base: ColorModel) -> ModelLabelled:
    size = guess.bgr.shape[1::-1]
    strokes = np.asarray(cv2.resize(painted, size, interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)
    # A hand too faint to report still has a good outline, and a stroke along it vouches for it.
    with _labeller(base, "worn", FAINT_CONFIDENCE) as tracker:
        faint = _by_vote(tracker, guess.bgr).labels
    labels = guess.labels.copy()
    for side in MASK_VALUES.values():
        if (strokes[faint == side] % BACKGROUND).any():
            labels[(faint == side) & (labels == 0)] = side
    return replace(guess, labels=fill_strokes(guess.bgr, strokes, labels))


def _pixels(examples: Sequence[ModelLabelled]) -> U8:
    return np.concatenate([np.zeros(0, np.uint8), *(each.labels.ravel() for each in examples)])


def _share_kept(labels: U8, others: U8) -> float:
    """Return the share of hand pixels to which `others` gives the same side."""
    return float(np.mean(others[labels > 0] == labels[labels > 0])) if labels.any() else 1.0


def _has_hands_of(one: ModelLabelled, other: ModelLabelled) -> bool:
    """Tell whether `one` has each side that `other` has, at a third of the size or more."""
    ours, theirs = (np.bincount(each.labels.ravel(), minlength=3)[1:] for each in (one, other))
    return bool((3 * ours >= theirs).all())


def _sketch_from_depth(tracker: Tracker, frame: Frame) -> tuple[U8, U8] | None:
    """Return a frame with strokes made from the hands that depth finds, if it finds any."""
    depth_mm = frame.images["depth_mm"]
    result = tracker.process(Frame(None, depth_mm, frame.intrinsics, still=True))
    if not result.hands:
        return None
    farthest_m = max(hand.joints[:, 2].max() for hand in result.hands if hand.joints is not None)
    strokes = np.asarray(cv2.erode(result.mask, np.ones((5, 5), np.uint8)), np.uint8)
    strokes[depth_mm > 1000 * (farthest_m + BEHIND_M)] = BACKGROUND
    return (frame.images["color"], strokes) if (strokes % BACKGROUND).any() else None


def _by_vote(tracker: Tracker, frame: U8) -> ModelLabelled:
    bgr = shrink(frame, LABELLING_WIDTH)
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
    return ModelLabelled("voted", bgr, labels.astype(np.uint8))
