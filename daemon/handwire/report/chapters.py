"""Reads the little that a report needs from files of results, and puts the files in order."""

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
    name: str
    file: ResultsFile
    video: Path | None  # that the results came from, if it is known

    def moments(self) -> Iterator[Moment]:
        return self.file.decoded(Moment)

    def clock_start_s(self) -> float | None:
        """Return the Unix time of its first frame, if the file tells."""
        with closing(self.file.decoded(Moment)) as moments:
            if not (first := next(moments, None)):
                raise HandwireError(f"{self.file.path}: it holds no results")
        start_s = 0 if first.clock == "unix" else first.start_time
        return None if start_s is None else start_s + first.time


def in_order(chapters: Sequence[Chapter]) -> list[tuple[Chapter, float | None]]:
    """Return each with its clock time, by that time if all have one, and else by name."""
    by_name = sorted(chapters, key=lambda each: natural_key(Path(GOPRO.sub(_regrouped, each.name))))
    timed = [(chapter, chapter.clock_start_s()) for chapter in by_name]
    if any(start_s is None for _, start_s in timed):
        return [(chapter, None) for chapter in by_name]
    return sorted(timed, key=lambda pair: pair[1] or 0)


def _regrouped(name: re.Match[str]) -> str:
    return f"G{name[2]}-{name[1] or 0}"
