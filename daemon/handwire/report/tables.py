"""A report's CSV files."""

import csv
import io
from collections.abc import Iterable

from handwire.exports.csv_table import as_text
from handwire.report.timeline import Timeline


def use_csv(timeline: Timeline) -> bytes:
    """Return a row for each value. The total's rows have the scope "total", and no file."""
    parts = [("file", each.name, each.use) for each in timeline.chapters]
    rows = (
        [scope, name, side, measure, None if value is None else round(value, 3)]
        for scope, name, use in [*parts, ("total", "", timeline.total)]
        for (side, measure), value in use.measures().items()
    )
    return _csv(["scope", "file", "side", "measure", "value"], rows)


def stretches_csv(timeline: Timeline) -> bytes:
    rows = (
        [each.placed.name, each.start_s, round(each.end_s, 1), ", ".join(each.reasons)]
        for each in timeline.stretches()
    )
    return _csv(["file", "start_s", "end_s", "reason"], rows)


def _csv(header: list[str], rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO(newline="")
    csv.writer(text).writerows([header, *(map(as_text, row) for row in rows)])
    return text.getvalue().encode(errors="replace")
