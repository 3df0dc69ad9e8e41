"""The table of results as CSV."""

import csv
import io
from typing import BinaryIO

from handwire.exports.results import Results
from handwire.exports.rows import Table

FORMULA_STARTS = tuple("=+-@\t\r")


def as_text(cell: object) -> object:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def write(results: Results, file: BinaryIO) -> None:
    table = Table(results)
    text = io.TextIOWrapper(file, "utf-8", errors="replace", newline="")
    writer = csv.writer(text)
    writer.writerow(table.columns)
    texts = [index for index, cell in enumerate(table.columns.values()) if cell is str]
    for row in table.rows():
        for index in texts:
            row[index] = as_text(row[index])
        writer.writerow(row)
    text.detach()
