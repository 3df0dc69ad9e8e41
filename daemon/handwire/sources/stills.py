"""An image or a NumPy array of depth, or a folder of them or of colour and depth pairs."""

from collections.abc import Generator, Iterator
from pathlib import Path

import numpy as np

from handwire.errors import HandwireError, about, require
from handwire.frame import Frame, check_size
from handwire.sources.base import FileSource
from handwire.sources.pairs import frame_files
from handwire.support.images import (
    ARRAY_SUFFIX,
    depth_in_mm,
    depth_unit_of,
    is_deep,
    open_image,
    upright_bgr,
)
from handwire_kernels.arrays import Array

STILLS_PER_S = 30.0  # stills carry no time; the service shows them at this pace
MIN_FPS, MAX_FPS = 0.001, 10_000
MAX_CHANNELS = 4  # a last axis that is no longer holds channels, not columns


class ImageFiles(FileSource):
    def __init__(self, path: Path, fps: float | None, depth_unit_mm: float | None) -> None:
        require(
            fps is None or MIN_FPS <= fps <= MAX_FPS,
            f"fps must be {MIN_FPS} to {MAX_FPS}, not {fps}",
        )
        self.label, self._fps, self._depth_unit_mm = str(path), fps, depth_unit_mm
        self._files = frame_files(path) if path.is_dir() else [(path,)]
        self.frame_count, self.period_s = len(self._files), 1 / (fps or STILLS_PER_S)
        self._float_unit_mm = depth_unit_mm  # the first frame with readings settles it

    def read(self) -> Generator[Frame, None, None]:
        index, still = 0, self._fps is None
        for paths in self._files:
            for pictures in zip(*map(_pictures_in, paths), strict=False):
                with about(paths[-1]):
                    bgr, depth_mm = self._sorted(pictures)
                    camera = None if depth_mm is None else self.intrinsics
                    time_s = index / (self._fps or STILLS_PER_S)
                    name = paths[0].name.encode(errors="replace").decode()  # it may not be UTF-8
                    frame = Frame(bgr, depth_mm, camera, index, time_s, still, name)
                yield frame
                index += 1

    def _sorted(self, pictures: tuple[Array, ...]) -> tuple[Array | None, Array | None]:
        """Return the colour picture, and the depth in millimetres."""
        bgr, values = pictures[0] if pictures[0].ndim == 3 else None, pictures[-1]
        if len(pictures) == 1 and bgr is not None:
            return bgr, None
        require(len(pictures) == 1 or bgr is not None, "its colour image is grey, with 16 bits")
        unit_mm = self._depth_unit_mm
        if unit_mm is None and values.dtype.kind == "f":
            unit_mm = self._float_unit_mm = self._float_unit_mm or depth_unit_of(values)
        return bgr, depth_in_mm(values, 1 if unit_mm is None else unit_mm)


def _pictures_in(path: Path) -> Iterator[Array]:
    """Yield (h, w, 3) BGR for colour, and (h, w) for depth in the file's own unit."""
    if path.suffix.lower() == ARRAY_SUFFIX:
        with about(path):
            stack = _open_depth_stack(path)
        yield from stack
    else:
        image = open_image(path)
        yield np.asarray(image) if is_deep(image) else upright_bgr(image)


def _open_depth_stack(path: Path) -> Array:
    """Return (frames, h, w), which is read from the disk as it is used."""
    require(path.stat().st_size, "the file is empty")
    try:
        array = np.asarray(np.lib.format.open_memmap(path, "r"))
    except (ValueError, EOFError, OverflowError, SyntaxError) as error:
        raise HandwireError(f"not a NumPy array of numbers ({error})") from error
    stack = array[..., 0] if array.ndim > 2 and array.shape[-1] == 1 else array
    is_colour = stack.ndim == 3 and stack.shape[-1] <= MAX_CHANNELS
    require(
        stack.ndim in (2, 3) and not is_colour and stack.dtype.kind in "iuf" and stack.itemsize > 1,
        f"depth is (h, w) or (frames, h, w) of 16 bits or more, not {array.shape} {array.dtype}",
    )
    check_size(stack.shape[-1], stack.shape[-2])
    return stack if stack.ndim == 3 else stack[None]
