"""What training scenes are made of: labelled frames, arms cut from them, and rendered arms."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from handwire.datasets.color import Example
from handwire.datasets.masks import UNSIDED
from handwire.estimators.forests.segments import find_segments
from handwire.result import MASK_VALUES
from handwire.support.parallel import on_all_cores
from handwire.synthetic.arms import rendered_arm
from handwire_kernels.arrays import F32, F64, I32, U8, Array

SIZE = (512, 288)
RENDERED_SIZE = (768, 432)
ALONG_STEPS = 64  # a hand's length, in the channel that says how far along the arm a pixel is


@dataclass(frozen=True)
class Materials:
    """Images are (n, height, width, channels). A `kin` row lists look-alikes."""

    frames: U8  # BGR, left, right, along
    frame_kin: I32
    backgrounds: U8  # BGR; the frames without their hands
    arms: U8  # BGR, cover, along; all are right arms
    arm_kin: I32
    arm_marks: F32  # (n, 3, 2): its root, its wrist, and its hand's centre, from -1 to 1
    real_arms: int  # they come first


def rendered_arms(count: int) -> list[tuple[U8, F64]]:
    """In pairs that look alike."""
    pairs = on_all_cores(_rendered_pair, range(count // 2), processes=True)
    return [arm for pair in pairs for arm in pair]


def _rendered_pair(seed: int) -> list[tuple[U8, F64]]:
    arms = []
    for variant in range(2):
        bgr, cover, wrist, elbow, hand_length = rendered_arm(seed, variant, RENDERED_SIZE)
        along, marks = _marked(cover.shape, elbow, wrist, hand_length)
        arms.append((_shrunk(bgr, 255 * cover, along), marks))
    return arms


def gather(videos: Sequence[Sequence[Example]], rendered: list[tuple[U8, F64]]) -> Materials:
    """Each video's frames show one wearer in one place."""
    frames, backgrounds, frame_groups, arms, arm_groups = [], [], [], [], []
    for group, examples in enumerate(videos):
        for example in examples:
            bgr, labels = example.load()
            background = _without_hands(bgr, labels > 0)
            if UNSIDED in labels:  # good for its scenery only
                bgr = background
            both = np.zeros(labels.shape, np.uint8)
            for side, value in MASK_VALUES.items():
                cover = labels == value
                if not (found := _measure(cover)):
                    continue
                along, marks = found
                both[_grown(cover, 5)] = along[_grown(cover, 5)]
                arm = _shrunk(bgr, 255 * cover, along)
                arms.append((arm, marks) if side == "right" else (arm[:, ::-1], marks * (-1, 1)))
                arm_groups.append(2 * group + value)
            frames.append(_shrunk(bgr, 255 * (labels == 1), 255 * (labels == 2), both))
            backgrounds.append(_shrunk(background))
            frame_groups.append(group)
    real_arms = len(arms)
    arm_groups += [-1 - index // 2 for index in range(len(rendered))]
    images, arm_marks = zip(*arms, *rendered, strict=True)
    return Materials(
        np.stack(frames),
        _kin(frame_groups),
        np.stack(backgrounds),
        np.stack(images),
        _kin(arm_groups),
        np.array(arm_marks, np.float32),
        real_arms,
    )


def _measure(cover: Array) -> tuple[U8, F64] | None:
    """How far along the arm each pixel is, guessing the wrist from the hand's thickness."""
    points = np.argwhere(cover)[:, ::-1]
    if len(points) < 0.003 * cover.size:
        return None
    joined = cv2.morphologyEx(cover.view(np.uint8), cv2.MORPH_CLOSE, np.ones((11, 11), np.uint8))
    segment = find_segments(joined)[0]
    centre = segment.hand_centre()
    radius = max(
        cv2.pointPolygonTest(segment.contour, centre.tolist(), True), 0.02 * cover.shape[1]
    )
    root = points[np.argmax(np.linalg.norm(points - centre, axis=1))].astype(float)
    if np.linalg.norm(root - centre) < 3 * radius:  # no forearm shows
        root = centre + np.array([0, 4 * radius])
    backwards = (root - centre) / np.linalg.norm(root - centre)
    return _marked(cover.shape, root, centre + 1.7 * radius * backwards, 4 * radius)


def _marked(shape: tuple[int, ...], root: F64, wrist: F64, hand_length: float) -> tuple[U8, F64]:
    """How far along the arm each pixel is (ALONG_STEPS at the wrist), and the arm's marks."""
    backwards = (root - wrist) / np.linalg.norm(root - wrist)
    x, y = backwards * ALONG_STEPS / hand_length
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    along = np.clip(ALONG_STEPS + (columns - wrist[0]) * x + (rows - wrist[1]) * y, 0, 255)
    marks = 2 * np.array([root, wrist, wrist - backwards * hand_length / 2]) / shape[::-1] - 1
    marks[0] = np.clip(marks[0], -1, 1)
    return np.asarray(along, np.uint8), marks


def _grown(mask: Array, pixels: int) -> Array:
    return np.asarray(cv2.dilate(mask.view(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)) > 0)


def _without_hands(bgr: U8, is_hand: Array) -> U8:
    """Patch the hands over with other parts of the frame, with soft seams."""
    is_hand = _grown(is_hand, 10)
    picture, missing = bgr.astype(np.float32), is_hand.copy()
    height, width = is_hand.shape
    for shift in [
        (height // 2, 0),
        (0, width // 3),
        (height // 2, width // 2),
        (height // 3, width // 5),
        (0, -width // 4),
    ]:
        usable = missing & ~np.roll(is_hand, shift, (0, 1))
        picture[usable] = np.roll(bgr, shift, (0, 1))[usable]
        missing &= ~usable
    picture[missing] = bgr[~is_hand].mean(axis=0)
    weight = cv2.blur(is_hand.astype(np.float32), (13, 13))[..., None]
    return np.asarray(bgr + weight * (picture - bgr), np.uint8)


def _shrunk(*channels: Array) -> U8:
    parts = [
        cv2.resize(each.astype(np.uint8), SIZE, interpolation=cv2.INTER_AREA) for each in channels
    ]
    return np.asarray(np.dstack(parts), np.uint8)


def _kin(groups: list[int], width: int = 6) -> I32:
    """Others of the same group, repeated to one width; itself only if it has no others."""
    labels = np.array(groups)
    rows = []
    for index, group in enumerate(groups):
        others = np.setdiff1d(np.flatnonzero(labels == group), [index])
        rows.append(np.resize(others if len(others) else [index], width))
    return np.array(rows, np.int32)
