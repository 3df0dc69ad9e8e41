"""Reads the little that a report needs from files of results, and puts the files in order."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import msgspec

from handwire.errors import HandwireError
from handwire.exports.reading import ResultsFile
from handwire.result import Side
from handwire.support.images import natural_key

# GoPro puts the chapter before the recording's number: GX020042 follows GX010042, or GOPR0042.
GOPRO = re.compile(r"(?i)G(?:OPR|[HXSP](\d\d))(\d{4})")


class Sight(msgspec.Struct, gc=False):
    side: Side
    confidence: float
    contact: float | None = None


class Moment(msgspec.Struct, gc=False):
    """A frame's result. Skipping its joints unread makes a report ten times as fast."""

    time: float
    hands: list[Sight]
    clock: str | None = None
    start_time: float | None = None
    brightness: float | None = None
    sharpness: float | None = None


@dataclass(frozen=True)
class Chapter:
    path: Path  # as it was given
    file: ResultsFile
    video: Path | None = None  # that the results came from, if it is known

    def moments(self) -> Iterator[Moment]:
        return self.file.decoded(Moment)

    def clock_start_s(self) -> float | None:
        """Return the Unix time of its first frame, if the file tells."""
        with closing(self.file.decoded(Moment)) as moments:
            if not (first := next(moments, None)):
                raise HandwireError(f"{self.file.path}: it holds no results")
        start_s = 0 if first.clock == "unix" else first.start_time
        return None if start_s is None else start_s + first.time


def in_order(chapters: Sequence[Chapter]) -> list[tuple[str, Chapter, float | None]]:
    """Return each with its name and clock time: by that time, and then the rest by name."""
    rows = [
        (name, chapter, chapter.clock_start_s())
        for name, chapter in zip(_names(chapters), chapters, strict=True)
    ]
    rows.sort(key=lambda row: natural_key(Path(GOPRO.sub(_regrouped, row[0]).replace("/", " "))))
    return sorted(rows, key=lambda row: math.inf if row[2] is None else row[2])


def _names(chapters: Sequence[Chapter]) -> list[str]:
    """Name each file with as many folders as tell it apart, since cameras reuse their names."""
    paths = [(*each.path.parent.resolve().parts, each.path.name) for each in chapters]
    for depth in range(1, max(map(len, paths)) + 1):
        names = [Path(*parts[-depth:]).as_posix() for parts in paths]
        if len(set(names)) == len(names):
            break
    return names


def _regrouped(name: re.Match[str]) -> str:
    return f"G{name[2]}-{name[1] or 0}"
