from enum import Enum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from handwire.cli import options
from handwire.errors import HandwireError, require
from handwire.exports import FORMATS, check_installed

FormatName = Enum("FormatName", {name: name for name in FORMATS})  # type: ignore[misc]


@options.takes({key: options.STREAM[key] for key in ("intrinsics", "depth_unit")})
def export(
    results: Annotated[str, Argument(help="A .jsonl file of `process`, or a recording.")],
    to: Annotated[FormatName, Option(help="The format to write.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The file to write.")],
    images: Annotated[
        str | None, Option(metavar="SOURCE", help="What the results came from, for its pictures.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE if it exists.")] = False,
    **flags: Any,
) -> None:
    """Convert results for ROS 2, Foxglove, Rerun, pandas or COCO tools."""
    from handwire.exports.reading import ResultsFile
    from handwire.exports.results import Results
    from handwire.settings import StreamSettings
    from handwire.sources.address import locate
    from handwire.sources.base import FileSource
    from handwire.support.files import atomic_write, check_replaceable

    check_installed(to.value)
    file = ResultsFile.named(results)
    check_replaceable(output, lambda _: True, [file.path, images and locate(images).target])
    require(overwrite or not output.exists(), f"{output} exists: give another name, or --overwrite")
    source = StreamSettings(source=images, **flags).open() if images else file.recorded_frames()
    if source and not isinstance(source, FileSource):
        raise HandwireError(f"{source.label}: --images takes a file or a folder")
    require(next(file.read(), None), f"{file.path}: it holds no results")
    with atomic_write(output) as target:
        FORMATS[to.value].write(
            Results(file.source_name, file.read, source.frames if source else None), target
        )
    print(f"Wrote {output}.")
