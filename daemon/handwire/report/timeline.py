"""Joins chapters into one timeline, and measures hand use along it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from handwire.analysis.events import LEVELS
from handwire.analysis.use import HandUse
from handwire.report.chapters import Chapter, Moment, in_order
from handwire.support.parallel import Progress
from handwire.tracking.tracks import MAX_FRAME_GAP_S

SLICE_S = 5.0
# A slice is flagged if its mean is lower.
FLOORS = {"dark": 0.12, "blurred": 0.31, "low confidence": 0.75}


@dataclass(slots=True)
class Slice:
    recorded_s: float = 0.0
    in_view_s: list[float] = field(default_factory=lambda: [0.0, 0.0])
    contact_s: list[float] = field(default_factory=lambda: [0.0, 0.0])
    # The sum and the count of each of FLOORS.
    sums: list[float] = field(default_factory=lambda: [0.0] * 6)

    def flags(self) -> tuple[str, ...]:
        pairs = zip(FLOORS.items(), self.sums[::2], self.sums[1::2], strict=True)
        return tuple(name for (name, floor), total, count in pairs if total < floor * count)


@dataclass
class Placed:
    chapter: Chapter
    start_s: float  # on the timeline
    end_s: float
    use: HandUse = field(default_factory=HandUse)
    slices: dict[int, Slice] = field(default_factory=lambda: defaultdict(Slice))


class Stretch(NamedTuple):
    """A part of a file that should be checked by eye."""

    placed: Placed
    start_s: float  # from the file's first frame
    end_s: float
    reasons: tuple[str, ...]


class Timeline:
    def __init__(self, chapters: Sequence[Chapter], progress: Progress) -> None:
        self.total, self.chapters = HandUse(), list[Placed]()
        ordered = in_order(chapters)
        self.has_clock = ordered[0][1] is not None
        end_s = -math.inf if self.has_clock else 0.0
        for done, (chapter, clock_s) in enumerate(ordered, start=1):
            # Some cameras give every chapter the time of the first.
            start_s = end_s if clock_s is None else max(clock_s, end_s)
            self.chapters.append(placed := Placed(chapter, start_s, start_s))
            self._measure(placed)
            end_s = placed.end_s
            progress("measuring", done, len(ordered))

    def _measure(self, placed: Placed) -> None:
        (start, end), in_contact = LEVELS["contact"], [False, False]
        has_hands = has_contact = False
        for offset_s, lasts_s, moment in _with_durations(placed.chapter.moments()):
            part = placed.slices[int(offset_s // SLICE_S)]
            in_view, was_in_contact, in_contact = [False, False], in_contact, [False, False]
            for hand in moment.hands:
                side = hand.side == "right"
                in_view[side] = has_hands = True
                part.sums[4] += hand.confidence
                part.sums[5] += 1
                if hand.contact is not None:
                    has_contact = True
                    in_contact[side] |= hand.contact > (end if was_in_contact[side] else start)
            if moment.brightness is not None and moment.sharpness is not None:
                for index, value in enumerate((moment.brightness, 1, moment.sharpness, 1)):
                    part.sums[index] += value
            part.recorded_s += lasts_s
            for index in (0, 1):
                part.in_view_s[index] += lasts_s * in_view[index]
                part.contact_s[index] += lasts_s * in_contact[index]
            placed.use.add(offset_s, lasts_s, in_view, in_contact)
            self.total.add(placed.start_s + offset_s, lasts_s, in_view, in_contact)
            placed.end_s = placed.start_s + offset_s + lasts_s
        if has_hands and not has_contact:
            placed.use.lacks_contact = self.total.lacks_contact = True

    def stretches(self) -> Iterator[Stretch]:
        for placed in self.chapters:
            rows = enumerate(sorted(placed.slices.items()))
            for (_, reasons), run in groupby(rows, lambda r: (r[1][0] - r[0], r[1][1].flags())):
                indices = [index for _, (index, _) in run]
                end_s = min((indices[-1] + 1) * SLICE_S, placed.end_s - placed.start_s)
                if reasons:
                    yield Stretch(placed, indices[0] * SLICE_S, end_s, reasons)


def _with_durations(moments: Iterator[Moment]) -> Iterator[tuple[float, float, Moment]]:
    """Yield each with its time since the first, and how long it lasts. A gap counts for nothing."""
    last, offset_s, lasts_s = next(moments), 0.0, 0.0
    for moment in moments:
        step_s = moment.time - last.time
        if 0 <= step_s <= MAX_FRAME_GAP_S:
            lasts_s = step_s
        yield offset_s, lasts_s, last
        # Time steps back where a recorded service was restarted.
        last, offset_s = moment, offset_s + max(step_s, lasts_s)
    yield offset_s, lasts_s, last
