"""Results as a table: a row for each hand, and one with empty cells for a frame that has none."""

from collections.abc import Iterator
from typing import Any

from handwire.exports.results import Results
from handwire_client.hand import ALWAYS_THERE, CODINGS


class Table:
    def __init__(self, results: Results) -> None:
        self._results = results
        joints = next((each.joint_names for each in results.read() if each.joint_names), ())
        self.columns_of = {
            key: _columns(key, joints) for key in (CODINGS if joints else ALWAYS_THERE)
        }
        hand_columns = [column for columns in self.columns_of.values() for column in columns]
        self.header = ["frame", "time", *hand_columns, "source", "file"]

    def rows(self) -> Iterator[list[Any]]:
        for result in self._results.read():
            for hand in [hand.to_body() for hand in result.hands] or [{}]:
                row: list[Any] = [result.frame, result.time]
                for key, columns in self.columns_of.items():
                    row += _cells(hand[key]) if columns and key in hand else [None] * len(columns)
                yield [*row, self._results.source_name, result.file]


def _columns(key: str, joints: tuple[str, ...]) -> list[str]:
    patterns = CODINGS[key].columns
    repeats = joints if any("{joint}" in pattern for pattern in patterns) else [""]
    return [pattern.format(key=key, joint=joint) for joint in repeats for pattern in patterns]


def _cells(value: Any) -> list[Any]:
    parts = list(value.values()) if isinstance(value, dict) else value
    if not isinstance(parts, list):
        return [value]
    return [cell for part in parts for cell in part] if isinstance(parts[0], list) else parts
