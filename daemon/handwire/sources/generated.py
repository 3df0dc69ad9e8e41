"""The generated scene."""

import itertools
from collections.abc import Generator

from handwire.frame import Frame
from handwire.sources.base import FileSource
from handwire.synthetic.scene import CAMERA, DemoScene

FPS = 30


class GeneratedScene(FileSource):
    def __init__(self, variant: str, frame_count: int | None) -> None:
        self.frame_count = frame_count
        self._has_color, self._has_depth = variant != "generated-depth", variant != "generated"
        self._scene = DemoScene()
        self.label = f"{variant}:{frame_count}"

    def read(self) -> Generator[Frame, None, None]:
        yield from map(self._render, itertools.islice(itertools.count(), self.frame_count))

    def _render(self, index: int) -> Frame:
        bgr, depth_mm, _ = self._scene.render(index / FPS)
        images = bgr if self._has_color else None, depth_mm if self._has_depth else None
        return Frame(*images, CAMERA, index, index / FPS)
