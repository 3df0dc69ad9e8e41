"""Colour data sets: `frames/` and `masks/`, paired by stem."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from handwire.datasets.masks import LAST_LABEL, UNSIDED, labels_for, mask_values
from handwire.errors import about, require
from handwire.support.images import list_images, open_image, upright_bgr
from handwire_kernels.arrays import U8


class Example(Protocol):
    @property
    def name(self) -> str: ...

    def load(self) -> tuple[U8, U8]:
        """Return a BGR frame and its labels."""


@dataclass(frozen=True)
class LabelledFile:
    frame: Path
    mask: Path
    sided: bool = True  # false where the set's masks use only 0 and 1
    mirrored: bool = False  # so that each hand looks like the other side's

    @property
    def name(self) -> str:
        return self.frame.stem

    def load(self) -> tuple[U8, U8]:
        photo, mask = open_image(self.frame), open_image(self.mask)
        with about(self.frame):
            bgr = upright_bgr(photo)
        with about(self.mask):
            labels = labels_for(photo, mask, (bgr.shape[1], bgr.shape[0]))
        if self.mirrored:
            labels = np.where(np.isin(labels, (1, 2)), 3 - labels, labels)
        return bgr, labels if self.sided else (labels > 0) * np.uint8(UNSIDED)


def read_color_datasets(folders: Iterable[Path], *, mirrored: bool = False) -> list[LabelledFile]:
    return [replace(each, mirrored=mirrored) for folder in folders for each in _read(folder)]


def _read(folder: Path) -> list[LabelledFile]:
    require(folder.is_dir(), f"{folder}: no such folder")
    for part in ("frames", "masks"):
        require((folder / part).is_dir(), f"{folder}: a colour data set needs a {part}/ folder")
    frames, masks = _by_stem(folder / "frames"), _by_stem(folder / "masks")
    for stem, mask in masks.items():
        require(stem in frames, f"{mask}: this mask has no frame in {folder / 'frames'}")
    for stem, frame in frames.items():
        require(stem in masks, f"{frame}: this frame has no mask in {folder / 'masks'}")
    sided = any(map(_names_a_side, masks.values()))
    return [LabelledFile(frame, masks[stem], sided) for stem, frame in frames.items()]


def _names_a_side(path: Path) -> bool:
    """A 1 alone could be a left hand or just a hand; the labels after it settle that."""
    mask = open_image(path)
    with about(path):
        return 1 < int(mask_values(mask).max()) <= LAST_LABEL


def _by_stem(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in list_images(folder):
        first = found.setdefault(path.stem, path)
        require(first == path, f"{path}: {first.name} has the same stem; keep one")
    return found
