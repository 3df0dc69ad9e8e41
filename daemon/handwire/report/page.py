"""A report as one HTML page that loads nothing else."""

import base64
from collections.abc import Iterable
from datetime import UTC, datetime
from heapq import nlargest
from html import escape
from pathlib import Path
from string import Template

import cv2
import numpy as np

from handwire.analysis.use import HandUse
from handwire.report.timeline import BRIGHTNESS, SLICE_S, Placed, Stretch, Timeline
from handwire_kernels.arrays import Array

COLUMNS, ROW_HEIGHT = 600, 40
MAX_STRETCHES = 50
THUMBNAIL_WIDTH = 200
HEADINGS = {
    ("both", "recorded_s"): "Recorded",
    ("left", "in_view_s"): "Left in view",
    ("right", "in_view_s"): "Right in view",
    ("left", "contact_s"): "Left in contact",
    ("right", "contact_s"): "Right in contact",
    ("left", "bouts"): "Left bouts",
    ("right", "bouts"): "Right bouts",
    ("left", "one_handed_s"): "Left alone",
    ("right", "one_handed_s"): "Right alone",
    ("both", "two_handed_s"): "Two-handed",
    ("both", "use_ratio"): "Use ratio, left / right",
}


def page(timeline: Timeline, with_thumbnails: bool) -> bytes:
    uses = [*((each.name, each.use) for each in timeline.chapters), ("Total", timeline.total)]
    unchecked = ", ".join(each.name for each in timeline.chapters if not each.has(BRIGHTNESS))
    longest = nlargest(MAX_STRETCHES, timeline.stretches(), lambda each: each.end_s - each.start_s)
    longest.sort(key=lambda each: each.placed.start_s + each.start_s)
    template = Template(Path(__file__).with_name("page.html").read_text("utf-8"))
    return template.substitute(
        timeline="\n".join(map(_strip, timeline.sessions())),
        unchecked=unchecked and f"Darkness and blur are not known for: {escape(unchecked)}.",
        headings="".join(f"<th>{heading}</th>" for heading in HEADINGS.values()),
        uses="\n".join(_row(name, _cells(use)) for name, use in uses),
        stretches="\n".join(_stretch_row(each, with_thumbnails) for each in longest)
        or "<tr><td>None</td></tr>",
    ).encode(errors="replace")


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{rest:02d}"


def _strip(session: list[Placed]) -> str:
    """Return one session's drawing, with the times below it."""
    start_s, end_s = session[0].start_s, session[-1].end_s
    ticks = (
        _clock_time(start_s + at_s) if session[0].has_clock else _duration(at_s)
        for at_s in np.linspace(0, end_s - start_s, 5).tolist()
    )
    return (
        f'<svg viewBox="0 0 {COLUMNS} 104" preserveAspectRatio="none" role="img" '
        f'aria-label="The use of each hand over time">\n{_drawing(session)}\n</svg>\n'
        f'<div class="ticks">{"".join(f"<span>{tick}</span>" for tick in ticks)}</div>'
    )


def _clock_time(unix_s: float) -> str:
    return datetime.fromtimestamp(min(max(unix_s, 0), 2**35), UTC).strftime("%d %b %H:%M:%S")


def _cells(use: HandUse) -> Iterable[str]:
    measures = use.measures()
    for key in HEADINGS:
        if (value := measures[key]) is None:
            yield "unknown"
        else:
            yield _duration(value) if key[1].endswith("_s") else f"{round(value, 2):g}"


def _row(name: str, cells: Iterable[str]) -> str:
    return f"<tr><th>{escape(name)}</th>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"


def _stretch_row(stretch: Stretch, with_thumbnail: bool) -> str:
    cells = [_duration(stretch.start_s), _duration(stretch.end_s), ", ".join(stretch.reasons)]
    if with_thumbnail and (path := stretch.placed.chapter.video):
        video = cv2.VideoCapture(str(path.absolute()))
        video.set(cv2.CAP_PROP_POS_MSEC, 500 * (stretch.start_s + stretch.end_s))
        has_frame, bgr = video.read()
        if has_frame:
            size = THUMBNAIL_WIDTH, max(THUMBNAIL_WIDTH * len(bgr) // bgr.shape[1], 1)
            jpeg = cv2.imencode(".jpg", cv2.resize(bgr, size))[1].tobytes()
            cells.append(
                f'<img alt="" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}">'
            )
    return _row(stretch.placed.name, cells)


def _drawing(session: list[Placed]) -> str:
    """Return SVG with a row for each side, and one for the stretches to check."""
    start_s = session[0].start_s
    scale = COLUMNS / max(session[-1].end_s - start_s, 1e-3)
    sums = np.zeros((COLUMNS, 6))  # recorded, in view twice, in contact twice, flagged
    for placed in session:
        for index, part in placed.slices.items():
            at_s = placed.start_s + index * SLICE_S
            first = min(int((at_s - start_s) * scale), COLUMNS - 1)
            last = int((min(at_s + SLICE_S, placed.end_s) - start_s) * scale)
            values = [part.recorded_s, *part.in_view_s, *part.contact_s, bool(part.flags())]
            sums[first : max(last, first + 1)] += values
    is_recorded = sums[:, :1] > 0
    shares = sums[:, 1:5] / np.where(is_recorded, sums[:, :1], 1)
    rows: list[tuple[str, float, Array]] = [("recorded", row, is_recorded[:, 0]) for row in (1, 2)]
    rows += [
        (f"{side} view", row + 1, shares[:, row]) for row, side in enumerate(("left", "right"))
    ]
    rows += [(side, row + 1, shares[:, row + 2]) for row, side in enumerate(("left", "right"))]
    rows.append(("check", 2.3, 0.2 * (sums[:, 5] > 0)))
    shapes = [
        f'<path class="{kind}" d="M0 {row * (ROW_HEIGHT + 4)}'
        + "".join(f"V{row * (ROW_HEIGHT + 4) - ROW_HEIGHT * h:.1f}h1" for h in heights.tolist())
        + f'V{row * (ROW_HEIGHT + 4)}z"/>'
        for kind, row, heights in rows
    ]
    joins = "".join(f"M{(each.start_s - start_s) * scale:.1f} 0v104" for each in session[1:])
    return "\n".join([*shapes, f'<path class="join" d="{joins}"/>'])
