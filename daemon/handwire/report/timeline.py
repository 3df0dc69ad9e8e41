"""Joins chapters into one timeline, and measures hand use along it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from handwire.analysis.events import LEVELS
from handwire.analysis.use import HandUse
from handwire.errors import require
from handwire.report.chapters import Chapter, Moment, in_order
from handwire.support.parallel import Progress
from handwire.tracking.tracks import MAX_FRAME_GAP_S

SLICE_S = 5.0
SESSION_GAP_S = 3600.0
# A slice is flagged if its mean of a measure is under the floor.
FLOORS = {"dark": 0.12, "blurred": 0.31, "low confidence": 0.75, "contact unsure": 0.4}
BRIGHTNESS, SHARPNESS, CONFIDENCE, CERTAINTY = range(len(FLOORS))


@dataclass(slots=True)
class Slice:
    recorded_s: float = 0.0
    in_view_s: list[float] = field(default_factory=lambda: [0.0, 0.0])
    contact_s: list[float] = field(default_factory=lambda: [0.0, 0.0])
    # Of each measure in FLOORS.
    sums: list[float] = field(default_factory=lambda: [0.0] * len(FLOORS))
    counts: list[int] = field(default_factory=lambda: [0] * len(FLOORS))

    def note(self, measure: int, value: float | None) -> None:
        if value is not None:
            self.sums[measure] += value
            self.counts[measure] += 1

    def flags(self) -> tuple[str, ...]:
        rows = zip(FLOORS.items(), self.sums, self.counts, strict=True)
        return tuple(name for (name, floor), total, count in rows if total < floor * count)


@dataclass
class Placed:
    name: str
    chapter: Chapter
    has_clock: bool
    start_s: float  # on the timeline
    end_s: float
    use: HandUse = field(default_factory=HandUse)
    slices: dict[int, Slice] = field(default_factory=lambda: defaultdict(Slice))

    def has(self, measure: int) -> bool:
        return any(part.counts[measure] for part in self.slices.values())


class Stretch(NamedTuple):
    """A part of a file that should be checked by eye."""

    placed: Placed
    start_s: float  # from the file's first frame
    end_s: float
    reasons: tuple[str, ...]


class Timeline:
    def __init__(self, chapters: Sequence[Chapter], progress: Progress) -> None:
        self.total, self.chapters = HandUse(), list[Placed]()
        for done, (name, chapter, clock_s) in enumerate(in_order(chapters), start=1):
            last = self.chapters[-1] if self.chapters else None
            start_s = last.end_s if last else clock_s or 0.0
            if clock_s is not None:
                start_s = max(clock_s, start_s)  # some cameras give each chapter the first's time
            elif last and last.has_clock:
                start_s += SESSION_GAP_S + 1  # nothing says that it follows on
            placed = Placed(name, chapter, clock_s is not None, start_s, start_s)
            self.chapters.append(placed)
            self._measure(placed)
            progress("measuring", done, len(chapters))

    def _measure(self, placed: Placed) -> None:
        (start, end), in_contact = LEVELS["contact"], [False, False]
        for offset_s, lasts_s, moment in _with_durations(placed.chapter.moments()):
            part = placed.slices[int(offset_s // SLICE_S)]
            in_view, was_in_contact, in_contact = [False, False], in_contact, [False, False]
            for hand in moment.hands:
                side = hand.side == "right"
                in_view[side] = True
                part.note(CONFIDENCE, hand.confidence)
                if hand.contact is not None:
                    part.note(CERTAINTY, abs(2 * hand.contact - 1))
                    in_contact[side] |= hand.contact > (end if was_in_contact[side] else start)
            part.note(BRIGHTNESS, moment.brightness)
            part.note(SHARPNESS, moment.sharpness)
            part.recorded_s += lasts_s
            for index in (0, 1):
                part.in_view_s[index] += lasts_s * in_view[index]
                part.contact_s[index] += lasts_s * in_contact[index]
            placed.use.add(offset_s, lasts_s, in_view, in_contact)
            self.total.add(placed.start_s + offset_s, lasts_s, in_view, in_contact)
            placed.end_s = placed.start_s + offset_s + lasts_s
        require(
            placed.use.recorded_s or placed.end_s == placed.start_s,
            f"{placed.name}: its frames are over {MAX_FRAME_GAP_S:g} s apart, "
            "which is too sparse to measure time in",
        )
        if placed.has(CONFIDENCE) and not placed.has(CERTAINTY):
            placed.use.lacks_contact = self.total.lacks_contact = True

    def sessions(self) -> list[list[Placed]]:
        """Return the files in groups, with a long break between one group and the next."""
        sessions: list[list[Placed]] = []
        for placed in self.chapters:
            if not sessions or placed.start_s - sessions[-1][-1].end_s > SESSION_GAP_S:
                sessions.append([])
            sessions[-1].append(placed)
        return sessions

    def stretches(self) -> Iterator[Stretch]:
        for placed in self.chapters:
            rows = enumerate(sorted(placed.slices.items()))
            for (_, reasons), run in groupby(rows, lambda r: (r[1][0] - r[0], r[1][1].flags())):
                indices = [index for _, (index, _) in run]
                end_s = min((indices[-1] + 1) * SLICE_S, placed.end_s - placed.start_s)
                if reasons:
                    yield Stretch(placed, indices[0] * SLICE_S, end_s, reasons)


def _with_durations(moments: Iterator[Moment]) -> Iterator[tuple[float, float, Moment]]:
    """Yield each frame's time since the first, how long it lasts, and the frame.

    A frame before a gap lasts as long as the one before it did.
    """
    last, offset_s, lasts_s = next(moments), 0.0, 0.0
    for moment in moments:
        step_s = moment.time - last.time
        if 0 <= step_s <= MAX_FRAME_GAP_S:
            lasts_s = step_s
        yield offset_s, lasts_s, last
        # Time steps back where a recorded service was restarted.
        last, offset_s = moment, offset_s + max(step_s, lasts_s)
    yield offset_s, lasts_s, last
