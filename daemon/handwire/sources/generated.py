"""The generated scene."""

import itertools
from collections.abc import Generator

from handwire.frame import Frame
from handwire.synthetic.scene import CAMERA, DemoScene

FPS = 30


class GeneratedScene:
    def __init__(self, variant: str, frame_count: int | None) -> None:
        """`variant` is empty for colour, or `-depth` or `-both`."""
        self.name = f"generated{variant}"
        self.frame_count = frame_count
        self._variant = variant
        self._scene = DemoScene()
        self.sample = self._render(0)

    def frames(self) -> Generator[Frame, None, None]:
        yield from map(self._render, itertools.islice(itertools.count(), self.frame_count))

    def _render(self, index: int) -> Frame:
        bgr, depth_mm, _ = self._scene.render(index / FPS)
        color = None if self._variant == "-depth" else bgr
        return Frame(color, depth_mm if self._variant else None, CAMERA, index, index / FPS)
