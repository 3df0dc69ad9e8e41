"""Where frames come from, each named by one SOURCE string."""

import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from handwire.errors import about, require
from handwire.frame import Intrinsics, checked_intrinsics
from handwire.images import IMAGE_SUFFIXES
from handwire.sources.base import Source
from handwire.sources.stills import ImageFiles


def open_source(
    source: str | PathLike[str],
    *,
    fps: float | None = None,
    intrinsics: str | Intrinsics | None = None,
    depth_unit_mm: float = 1.0,
) -> Source:
    """A video, an image, a folder of images, or `generated[-depth|-both]:[FRAMES]`.

    `fps` makes a folder's images a video, and `intrinsics` says that they are depth.
    """
    # Each kind imports only its own libraries: that shortens start-up.
    if generated := re.fullmatch(r"generated(-depth|-both)?:([0-9]{1,15})?", str(source)):
        from handwire.sources.generated import GeneratedScene

        return GeneratedScene(generated[1] or "", int(generated[2]) if generated[2] else None)
    require(str(source), "the source's name is empty")
    path = Path(source)
    with about(path):
        require(path.exists(), "no such file or folder")
        require(path.is_dir() or path.is_file(), "not a regular file or a folder")
    if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
        return ImageFiles(
            path, fps, checked_intrinsics(intrinsics) if intrinsics else None, depth_unit_mm
        )
    require(
        not intrinsics, f"{path}: a video is colour and cannot be depth; leave out --intrinsics"
    )
    from handwire.sources.video import VideoFile

    return VideoFile(path)


def by_unique_name(sources: Iterable[Source]) -> dict[str, Source]:
    """A second `clip` becomes `clip-2`."""
    named: dict[str, Source] = {}
    for source in sources:
        stem = source.name.encode(errors="replace").decode() or "source"
        name, copies = stem, 1
        while name in named:
            copies += 1
            name = f"{stem}-{copies}"
        named[name] = source
    return named
