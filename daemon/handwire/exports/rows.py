"""Results as a table: a row for each hand, and one with no hand in it for a frame that has none."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from handwire.exports.results import Results
from handwire.result import Hand, Palm, Result
from handwire_client.hand import ALWAYS_THERE, CODINGS

FRAME_COLUMNS = {
    **dict.fromkeys(("width", "height"), int),
    **dict.fromkeys(("view", "clock"), str),
    **dict.fromkeys(("start_time", "fx", "fy", "cx", "cy"), float),
    "intrinsics_assumed": bool,
    **{f"camera_to_world_{row}{column}": float for row in range(3) for column in range(4)},
    **dict.fromkeys(("source", "file"), str),
}


class Table:
    def __init__(self, results: Results) -> None:
        self._results = results
        joints = results.joint_names()
        hand_columns = {
            key: columns_of(key, joints) for key in (CODINGS if joints else ALWAYS_THERE)
        }
        self._blanks = {key: [None] * len(names) for key, names in hand_columns.items() if names}
        # The type of each column's cells, by its name.
        self.columns: dict[str, type] = {
            "frame": int,
            "time": float,
            **{name: CODINGS[key].cell for key, names in hand_columns.items() for name in names},
            "outline": str,
            **FRAME_COLUMNS,
        }

    def rows(self) -> Iterator[list[Any]]:
        for result in self._results.read():
            of_frame = self._frame_cells(result)
            hands: Sequence[Hand | None] = result.hands
            for hand in hands or [None]:
                yield [result.frame, result.time, *self._hand_cells(hand), *of_frame]

    def _hand_cells(self, hand: Hand | None) -> list[Any]:
        cells: list[Any] = []
        for key, blank in self._blanks.items():
            value = getattr(hand, key, None)
            cells += blank if value is None else cells_of(value)
        return [*cells, hand and msgspec.json.encode(hand.outline.tolist()).decode()]

    def _frame_cells(self, result: Result) -> list[Any]:
        pose = result.camera_to_world
        return [
            *(*result.size, result.view, result.clock, result.start_time),
            *((*result.intrinsics, result.intrinsics_assumed) if result.intrinsics else [None] * 5),
            *([cell for row in pose[:3] for cell in row] if pose else [None] * 12),
            *(self._results.source_name, result.file),
        ]


def columns_of(key: str, joints: tuple[str, ...]) -> list[str]:
    """Return the names of the columns that a field of a hand takes."""
    patterns = CODINGS[key].columns
    repeats = joints if any("{joint}" in pattern for pattern in patterns) else [""]
    return [pattern.format(key=key, joint=joint) for joint in repeats for pattern in patterns]


def cells_of(value: Any) -> list[Any]:
    """Return a field of a hand as a flat list."""
    if isinstance(value, Palm):
        value = np.concatenate([value.position, value.direction, value.normal])
    if isinstance(value, np.ndarray):
        return list(value.ravel().tolist())
    return list(value) if isinstance(value, tuple | list) else [value]
