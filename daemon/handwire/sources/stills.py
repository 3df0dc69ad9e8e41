"""An image, or a folder of them."""

from collections.abc import Generator
from pathlib import Path

from handwire.errors import about, require
from handwire.frame import Frame, Intrinsics
from handwire.images import depth_in_mm, is_deep, list_images, open_image, upright_bgr
from handwire.sources.base import FileSource

STILLS_PER_S = 30.0  # stills carry no time; the service shows them at this pace
MIN_FPS, MAX_FPS = 0.001, 10_000


class ImageFiles(FileSource):
    def __init__(
        self, path: Path, fps: float | None, intrinsics: Intrinsics | None, depth_unit_mm: float
    ) -> None:
        require(
            fps is None or MIN_FPS <= fps <= MAX_FPS,
            f"fps must be {MIN_FPS} to {MAX_FPS}, not {fps}",
        )
        self._fps, self._intrinsics, self._depth_unit_mm = fps, intrinsics, depth_unit_mm
        self._paths = list_images(path) if path.is_dir() else [path]
        self.frame_count = len(self._paths)
        self.sample = self._read(0)

    def frames(self) -> Generator[Frame, None, None]:
        yield from map(self._read, range(len(self._paths)))

    def _read(self, index: int) -> Frame:
        path = self._paths[index]
        image = open_image(path)
        time_s, still = index / (self._fps or STILLS_PER_S), self._fps is None
        with about(path):
            is_depth = self._intrinsics or is_deep(image)
            depth_mm = depth_in_mm(image, self._depth_unit_mm) if is_depth else None
            bgr = None if is_depth else upright_bgr(image)
            return Frame(bgr, depth_mm, self._intrinsics, index, time_s, still, path.name)
