"""Reads a folder of videos and recordings as that many sources."""

from pathlib import Path

from handwire.sources.address import locate

FOOTAGE_SUFFIXES = {
    *(".avi", ".flv", ".gif", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"),
    *(".mts", ".ts", ".webm", ".wmv", ".3gp", ".bag", ".db3", ".mcap"),
}
PUPIL_VIDEOS = ("world.mp4", "world.mjpeg")


def sources_in(source: str, out: Path) -> list[str]:
    """Return a folder's footage in order of name, or else the source itself.

    Images beside the footage are a source too, unless each is the thumbnail of a video. Overlays
    that `process` has written to `out` are left out.
    """
    from handwire.support.images import IMAGE_SUFFIXES

    folder = Path(source)
    if locate(source).kind != "path" or not folder.is_dir():
        return [source]
    files = [each for each in sorted(folder.iterdir()) if not each.name.startswith(".")]
    footage = [each for each in files if each.suffix.lower() in FOOTAGE_SUFFIXES and each.is_file()]
    if folder.resolve() == out.resolve():
        footage = [each for each in footage if not each.name.endswith(".overlay.mp4")]
    if not footage or any(each.name in PUPIL_VIDEOS for each in footage):
        return [source]
    images = {each.stem for each in files if each.suffix.lower() in IMAGE_SUFFIXES}
    has_images = bool(images - {each.stem for each in footage})
    return [*map(str, footage), *[source] * has_images]
