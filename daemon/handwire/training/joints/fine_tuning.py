"""Fine-tunes a joint model on a user's own keypoint labels."""

import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from handwire.datasets.keypoints import KeypointClip, LabelledHand
from handwire.errors import about, require
from handwire.estimators.joints.crops import CROP_OVER_HAND, Crop, crop_around, extent
from handwire.estimators.joints.landmarks import Landmarks, read_landmarks
from handwire.estimators.joints.model import JointModel
from handwire.support.parallel import Progress, no_progress
from handwire.training.joints.examples import Example
from handwire.training.joints.recipe import train_joints
from handwire.training.networks.anchored import Schedule
from handwire_kernels.arrays import F64, U8
from handwire_kernels.cpu import CpuBackend

MIN_LABELLED_JOINTS = 6
MIN_HAND_PIXELS = 8
MAX_PICTURE_SIDE = 1280

Read = Callable[[U8, Crop], Landmarks]


def fine_tune(
    model: JointModel,
    clips: Sequence[KeypointClip],
    work: Path,
    steps: int = 1000,
    progress: Progress = no_progress,
) -> JointModel:
    """Train each of the model's networks for `steps`. Checkpoints in the folder `work` resume it.

    Every hand in a picture should be labelled: the rest of it is learnt as background.
    """
    require(steps >= 1, "training takes at least one step")
    read = partial(read_landmarks, CpuBackend().network(model.best).run, model.crop_pixels)
    with about(work):
        work.mkdir(parents=True, exist_ok=True)
    # Pictures are kept in a file, so that memory does not grow with the set.
    with tempfile.TemporaryFile(dir=work) as file:
        kept = []
        for done, clip in enumerate(clips, start=1):
            for frame, hands in clip.frames():
                assert frame.color is not None
                example = _example(frame.color, hands, read)
                kept.append((replace(example, bgr=np.empty(0, np.uint8)), example.bgr.shape))
                file.write(example.bgr.tobytes())
            progress("reading", done, len(clips))
        require(
            any(len(example.points) for example, _ in kept),
            f"no hand has {MIN_LABELLED_JOINTS} or more labelled keypoints, in pixels, "
            "inside its picture",
        )
        file.flush()
        ends = np.cumsum([math.prod(shape) for _, shape in kept])
        pictures = np.split(np.memmap(file, np.uint8, "r"), ends[:-1])
        examples = [
            replace(example, bgr=picture.reshape(shape))
            for (example, shape), picture in zip(kept, pictures, strict=True)
        ]
        schedules = {
            "detector": Schedule(steps, 4e-4, frozen_layers=18),
            "fast": Schedule(steps, 4e-4, frozen_layers=10),
            "best": Schedule(steps, 3e-4, frozen_layers=12),
        }
        return train_joints(model, [(1.0, examples)], schedules, work, progress)


def _example(bgr: U8, hands: list[LabelledHand], read: Read) -> Example:
    usable = [hand for hand in hands if _is_usable(hand.keypoints, bgr)]
    labels = [_completed(bgr, hand, read) for hand in usable]
    scale = min(MAX_PICTURE_SIDE / max(bgr.shape), 1)
    size = [math.ceil(side * scale) for side in bgr.shape[1::-1]]
    return Example(
        np.asarray(cv2.resize(bgr, size, interpolation=cv2.INTER_AREA), np.uint8),
        (np.reshape([label.points for label in labels], (-1, 21, 3)) + 0.5) * scale - 0.5,
        np.reshape([label.shape_m for label in labels], (-1, 21, 3)),
        np.array([label.leftness > 0 for label in labels], float),
        np.zeros(len(labels)),
        is_complete=len(usable) == len(hands),
    )


def _is_usable(keypoints: F64, bgr: U8) -> bool:
    inside = keypoints[((keypoints >= 0) & (keypoints < bgr.shape[1::-1])).all(axis=1)]
    return len(inside) >= MIN_LABELLED_JOINTS and extent(inside) >= MIN_HAND_PIXELS


def _completed(bgr: U8, hand: LabelledHand, read: Read) -> Landmarks:
    """Fill in what the label lacks from the model's own answer, so that training keeps it."""
    is_known = ~np.isnan(hand.keypoints[:, 0])
    known = hand.keypoints[is_known]

    def corrected(seen: Landmarks) -> F64:
        points = seen.points.copy()
        points[is_known, :2] = known
        return points

    points = hand.keypoints
    if not is_known.all():
        x, y = known.mean(axis=0)
        size = CROP_OVER_HAND * extent(known)
        views = [read(bgr, Crop(x, y, size, turn * math.pi / 2)) for turn in range(4)]
        points = corrected(min(views, key=lambda v: np.abs(v.points - corrected(v)).sum()))
    seen = read(bgr, crop_around(points))
    leftness = {"left": 1.0, "right": -1.0, None: seen.leftness}[hand.side]
    return replace(seen, points=corrected(seen), leftness=leftness)
