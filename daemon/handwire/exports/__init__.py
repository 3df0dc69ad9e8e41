"""Results in the formats of other tools. A format is one module, and one row of `FORMATS`."""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, BinaryIO

from handwire.errors import require

if TYPE_CHECKING:
    from handwire.exports.results import Results


@dataclass(frozen=True)
class Format:
    suffix: str
    module: str  # in this package, with `write(results, file)`; imported only when it is used
    summary: str
    library: str | None = None  # that the extra of the format's name brings
    needs_contours: bool = False  # exact masks, which a line of results does not hold

    def write(self, results: "Results", file: BinaryIO) -> None:
        import_module(f"{__name__}.{self.module}").write(results, file)


FORMATS = {
    "csv": Format(".csv", "csv_table", "a table with a row for each hand"),
    "parquet": Format(".parquet", "parquet", "that table as Parquet", "pyarrow"),
    "coco": Format(".coco.json", "coco", "a COCO data set", needs_contours=True),
    "ros2": Format(".ros2.mcap", "ros2", "a ROS 2 bag", "rosbags"),
    "foxglove": Format(".foxglove.mcap", "foxglove", "a file for Foxglove", "foxglove"),
    "rerun": Format(".rrd", "rerun", "a file for Rerun", "rerun"),
}


def check_installed(name: str) -> None:
    library = FORMATS[name].library
    require(not library or find_spec(library), f"{name} needs the extra: pip install '.[{name}]'")
