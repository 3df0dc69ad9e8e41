"""Hands labelled as touching an object or not: a CSV row for each, with its frame and crop."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from handwire.estimators.joints.crops import Crop


@dataclass(frozen=True)
class ContactLabel:
    frame: int
    crop: Crop
    is_contact: bool


def read_contact_labels(path: Path) -> Iterator[tuple[str, list[ContactLabel]]]:
    """Yield each file's name within the data folder, with its labels."""
    with path.open() as file:
        for name, rows in groupby(csv.DictReader(file), lambda row: row["file"]):
            yield (
                name,
                [
                    ContactLabel(
                        int(row["frame"]),
                        Crop(
                            float(row["x"]),
                            float(row["y"]),
                            float(row["size"]),
                            float(row["angle"]),
                        ),
                        row["contact"] == "1",
                    )
                    for row in rows
                ],
            )
