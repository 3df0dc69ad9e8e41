"""Label files: a line a frame, with three numbers a joint."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from handwire.errors import HandwireError, about, require
from handwire_kernels.arrays import F64
from handwire_kernels.pose_layout import MAX_JOINTS

MAX_COORDINATE = 1e5


@dataclass(frozen=True)
class Labels:
    names: list[str]  # of the image files; empty strings where the lines have none
    values: F64  # (frames, joints, 3)


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Return the lines that are not blank, with their numbers."""
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise HandwireError("not UTF-8 text; save it as UTF-8") from error
    # ICVL's lines end in CR CR LF, which must count as one line.
    lines = text.split("\n") if "\n" in text else text.split("\r")
    return [(number, line.strip()) for number, line in enumerate(lines, start=1) if line.strip()]


def read_labels(path: Path) -> Labels:
    """Read a label file. Its first line may be a count, and a line may start with a file name."""
    with about(path):
        lines = read_lines(path)
        has_count = lines and re.fullmatch(r"[0-9]{1,12}", lines[0][1])
        declared = int(lines.pop(0)[1]) if has_count else None
        require(lines, "no labels in this file")
        names, rows = zip(*(_parse(number, line) for number, line in lines), strict=True)
        counts = Counter(map(len, rows))
        usual = max(counts, key=lambda count: (count % 3 == 0, counts[count]))
        for (number, _), row in zip(lines, rows, strict=True):
            require(
                len(row) == usual, f"line {number} has {len(row)} numbers; the others have {usual}"
            )
        require(
            usual % 3 == 0 and 2 <= usual // 3 <= MAX_JOINTS,
            f"line {lines[0][0]} has {usual} numbers; "
            f"expected 3 for each of 2 to {MAX_JOINTS} joints",
        )
        require(
            declared in (None, len(rows)),
            f"its first line says {declared} frames, but it has {len(rows)}",
        )
    return Labels(list(names), np.stack(rows).reshape(len(rows), -1, 3))


def _parse(number: int, line: str) -> tuple[str, F64]:
    end = line.lower().rfind(".png")
    name, rest = (line[: end + 4], line[end + 4 :]) if end >= 0 else ("", line)
    try:
        values = np.array(rest.split(), float)
    except ValueError as error:
        raise HandwireError(f"line {number}: {error}") from error
    require(
        (np.abs(values) < MAX_COORDINATE).all(),
        f"line {number} holds a number that is no coordinate",
    )
    return name.replace("\\", "/"), values
