"""Pictures with labelled hands, as the trainers take them, and their files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from handwire.support.files import atomic_write
from handwire_kernels.arrays import F64, U8

LABELS = ("points", "shapes_m", "is_left", "doubt")


@dataclass(frozen=True)
class Example:
    """One picture. NaN marks a label that is not known."""

    bgr: U8
    points: F64  # (hands, 21, 3) pixels; the third is the depth behind the wrist
    shapes_m: F64  # (hands, 21, 3)
    is_left: F64  # (hands,) 0 or 1
    doubt: F64  # (hands,) how far the teachers disagree, over the hand's extent
    is_complete: bool  # no hand in the picture lacks a label


def save_examples(path: Path, examples: list[Example]) -> None:
    quality = [cv2.IMWRITE_JPEG_QUALITY, 97]
    arrays: dict[str, Any] = {
        f"{index}.{name}": cv2.imencode(".jpg", value, quality)[1] if name == "bgr" else value
        for index, example in enumerate(examples)
        for name, value in vars(example).items()
    }
    with atomic_write(path) as file:
        np.savez(file, count=len(examples), **arrays)


def load_examples(path: Path) -> list[Example]:
    with np.load(path) as arrays:
        return [
            Example(
                np.asarray(cv2.imdecode(arrays[f"{index}.bgr"], cv2.IMREAD_COLOR), np.uint8),
                **{name: arrays[f"{index}.{name}"] for name in LABELS},
                is_complete=bool(arrays[f"{index}.is_complete"]),
            )
            for index in range(arrays["count"])
        ]
