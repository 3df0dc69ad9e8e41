"""The model-labelled outlines and keypoints of hands in the openly licensed footage."""

import gzip
import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from handwire.estimators.joints.crops import extent
from handwire.result import Side
from handwire.support.files import atomic_write
from handwire.support.images import open_image, upright_bgr
from handwire_kernels.arrays import F64, U8, Bool

LABELS = Path(__file__).with_name("labels.jsonl.gz")
WORN_SETS = ("hot3d", "holoassist", "kitchen")
HOT3D_ROWS = slice(16, 464)  # bars are drawn above and below; labels count from the first kept row
HELD_OUT_ONE_IN = 8
MIN_PIECE = 0.07  # of the hand's extent, squared: smaller pieces and holes are noise


@dataclass(frozen=True)
class HandLabel:
    side: Side
    keypoints: list[int]  # x and y of each of the 21
    outline: list[list[int]]  # x and y around each piece and hole of the hand and its bare forearm

    @classmethod
    def traced(cls, mask: Bool, points: F64, side: Side) -> Self:
        borders, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        outline = [
            [int(value) for value in cv2.approxPolyDP(border, 0.6, closed=True).flat]
            for border in borders
            if cv2.contourArea(border) > (MIN_PIECE * extent(points)) ** 2
        ]
        return cls(side, points.round().astype(int).ravel().tolist(), outline)

    @property
    def points(self) -> F64:
        return np.reshape(self.keypoints, (21, 2)).astype(np.float64)

    def cover(self, shape: tuple[int, ...]) -> U8:
        """Return a picture of this height and width that is 255 on the hand."""
        cover = np.zeros(shape[:2], np.uint8)
        borders = [np.array(border, np.int32).reshape(-1, 2) for border in self.outline]
        cv2.fillPoly(cover, borders, (255,))
        return cover


@dataclass(frozen=True)
class FrameLabel:
    file: str  # within the data folder
    frame: int
    hands: list[HandLabel]
    is_complete: bool  # every hand of the wearer has a label, with the right side

    @property
    def set_name(self) -> str:
        return self.file.partition("/")[0]

    @property
    def is_held_out(self) -> bool:
        """Whether its file is kept for choosing settings. Kitchens have folds instead."""
        is_drawn = zlib.crc32(self.file.encode()) % HELD_OUT_ONE_IN == 0
        return is_drawn and self.set_name not in ("kitchen", "holoassist")


def read_labels(path: Path = LABELS) -> list[FrameLabel]:
    rows = map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    return [FrameLabel(**row | {"hands": [HandLabel(**h) for h in row["hands"]]}) for row in rows]


def write_labels(path: Path, labels: Iterable[FrameLabel]) -> None:
    ordered = sorted(labels, key=lambda label: (label.file, label.frame))
    lines = [json.dumps(label, default=vars, separators=(",", ":")) for label in ordered]
    with atomic_write(path) as file:
        file.write(gzip.compress("\n".join(lines).encode(), mtime=0))


def pictures_in(path: Path) -> Iterator[U8]:
    """Yield the frames of a clip, or the one of a still."""
    if path.suffix not in (".mp4", ".mkv"):
        yield upright_bgr(open_image(path))
        return
    video = cv2.VideoCapture(str(path))
    while (frame := video.read()[1]) is not None:
        yield np.ascontiguousarray(frame[HOT3D_ROWS] if path.parent.name == "hot3d" else frame)


def with_pictures(data: Path, labels: Iterable[FrameLabel]) -> Iterator[tuple[FrameLabel, U8]]:
    """Yield each label with its picture. Labels of one file must follow each other."""
    for file, group in groupby(labels, lambda label: label.file):
        wanted = {label.frame: label for label in group}
        for index, bgr in zip(range(max(wanted) + 1), pictures_in(data / file), strict=False):
            if index in wanted:
                yield wanted[index], bgr
