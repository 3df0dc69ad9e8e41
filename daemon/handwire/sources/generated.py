"""The generated scene."""

import itertools
from collections.abc import Generator

from handwire.frame import Frame
from handwire.synthetic.scene import DemoScene

FPS = 30


class GeneratedScene:
    def __init__(self, frame_count: int | None) -> None:
        self.name = "generated"
        self.frame_count = frame_count
        self._scene = DemoScene()
        self._scene.color(0.0)  # compile now, so that no frame waits for it

    def frames(self) -> Generator[Frame, None, None]:
        for index in itertools.islice(itertools.count(), self.frame_count):
            yield Frame(self._scene.color(index / FPS)[0], index, index / FPS)
