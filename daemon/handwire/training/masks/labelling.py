"""Makes the labels of `labels.py`: keypoints from the joint teacher, outlines from SAM.

    python -m handwire.training.masks.labelling DATA JOINT_LABELS FOLDER

JOINT_LABELS is the `labels` folder of a rebuild of the joint model. FOLDER gets the labels and
their contact sheets. Check the sheets before training: delete the lines of bad outlines, and mend
`side` and `is_complete`, which are often wrong where only one hand was found.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import typer

from handwire.estimators.joints.crops import Crop, extent
from handwire.result import SIDES
from handwire.support.images import list_images
from handwire.training.joints.corpus import CLIPS, STILLS
from handwire.training.joints.examples import Example, load_examples
from handwire.training.masks.labelling_sam import Outliner
from handwire.training.masks.labels import (
    LABELS,
    WORN_SETS,
    FrameLabel,
    HandLabel,
    with_pictures,
    write_labels,
)
from handwire_kernels.arrays import F64

FRAMES_A_CLIP = {"hot3d": 3, "holoassist": 22, "kitchen": 7, "signing": 3}
STILL_STEPS = {"hagrid": 1, "digits": 14}
MIN_RATING = 0.66
TILE, COLUMNS, ROWS = (200, 150), 8, 7
SIDE_COLOURS = {"left": (0, 255, 0), "right": (255, 255, 0)}


def label(data: Path, joint_labels: Path, folder: Path) -> None:
    """Label the footage into a new folder."""
    folder.mkdir(parents=True)
    outliners = {True: Outliner(512), False: Outliner(384)}
    labels = []
    for file, frame, example in _chosen(data, joint_labels):
        is_worn, hands = file.startswith(WORN_SETS), example.points[..., :2]
        crop = _around(hands, example.bgr.shape[1::-1], is_worn)
        masks, ratings = zip(*outliners[is_worn].outline(example.bgr, hands, crop), strict=True)
        if min(ratings) >= MIN_RATING:
            sides = [SIDES[not is_left] for is_left in example.is_left]
            found = list(map(HandLabel.traced, masks, hands, sides))
            labels.append(FrameLabel(file, frame, found, len(set(sides)) == 2))
    labels.sort(key=lambda each: (each.file, each.frame))
    write_labels(folder / LABELS.name, labels)
    write_contact_sheets(data, labels, folder)


def write_contact_sheets(data: Path, labels: Sequence[FrameLabel], folder: Path) -> None:
    """Draw each label on its picture, under its line number. Left hands are green."""
    sheets = np.zeros(
        (-(-len(labels) // (ROWS * COLUMNS)), ROWS, COLUMNS, *TILE[::-1], 3), np.uint8
    )
    tiles = sheets.reshape(-1, *sheets.shape[3:])
    for index, (each, bgr) in enumerate(with_pictures(data, labels)):
        for hand in each.hands:
            borders = [np.array(border, np.int32).reshape(-1, 2) for border in hand.outline]
            cv2.polylines(bgr, borders, True, SIDE_COLOURS[hand.side], 1 + len(bgr) // 300)
        tiles[index] = cv2.resize(bgr, TILE, interpolation=cv2.INTER_AREA)
        cv2.putText(tiles[index], str(index + 1), (2, 14), 0, 0.5, (0, 0, 255))
    for index, sheet in enumerate(sheets):
        cv2.imwrite(str(folder / f"sheet{index:02}.png"), np.vstack([np.hstack(r) for r in sheet]))


def _chosen(data: Path, joint_labels: Path) -> Iterator[tuple[str, int, Example]]:
    """Yield the file, frame and keypoints of stills, and of frames spread over each clip."""
    for name, every in STILL_STEPS.items():
        pattern, step = STILLS[name]
        for folder in sorted(data.glob(pattern)):
            examples = load_examples(joint_labels / f"{name}.{folder.name}.npz")
            for path, example in [*zip(list_images(folder)[::step], examples, strict=True)][
                ::every
            ]:
                if 1 <= len(example.points) <= 2:
                    yield path.relative_to(data).as_posix(), 0, example
    for name, count in FRAMES_A_CLIP.items():
        pattern, _, step, every = CLIPS[name]
        for path in sorted(data.glob(pattern)):
            examples = load_examples(joint_labels / f"{name}.{path.stem}.npz")
            for part in np.array_split(np.arange(len(examples)), count):
                ranked = [
                    (-len(examples[index].points), examples[index].doubt.max(), index)
                    for index in part.tolist()
                    if 1 <= len(examples[index].points) <= 2
                ]
                if ranked:
                    index = min(ranked)[2]
                    yield path.relative_to(data).as_posix(), index * step * every, examples[index]


def _around(hands: F64, size: tuple[int, ...], is_worn: bool) -> Crop:
    """Return a square that holds the hands, and a wearer's arms too."""
    reach = max(map(extent, hands))
    low, high = hands.min(axis=(0, 1)) - reach / 2, hands.max(axis=(0, 1)) + reach / 2
    if is_worn:
        backwards = hands[:, 0] - hands[:, 9]
        elbows = hands[:, 0] + 3 * reach * backwards / np.hypot(*backwards.T)[:, None]
        low, high = np.minimum(low, elbows.min(0) - reach), np.maximum(high, elbows.max(0) + reach)
        high[1] = size[1]
    low, high = low.clip(0), np.minimum(high, size)
    side = float((high - low).max())
    half = np.minimum(side, size) / 2
    x, y = ((low + high) / 2).clip(half, size - half) - 0.5
    return Crop(x, y, side)


if __name__ == "__main__":
    typer.run(label)
