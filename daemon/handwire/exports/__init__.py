"""Results in the formats of other tools. A format is one module, and one row of `FORMATS`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    from handwire.result import Result


@dataclass(frozen=True)
class Results:
    """One source's results. They are read anew on each pass, so memory stays flat."""

    source_name: str
    read: Callable[[], Iterator["Result"]]


@dataclass(frozen=True)
class Format:
    suffix: str
    module: str  # in this package, with `write(results, file)`; imported only when it is used
    summary: str
    needs_contours: bool = False  # exact masks, which a line of results does not hold

    def write(self, results: Results, file: BinaryIO) -> None:
        import_module(f"{__name__}.{self.module}").write(results, file)


FORMATS = {
    "csv": Format(".csv", "csv_table", "a table with a row for each hand"),
    "coco": Format(".coco.json", "coco", "a COCO data set", needs_contours=True),
}
