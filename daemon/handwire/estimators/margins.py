"""Keeps black margins from the mask estimators, which expect arms to come in at the edges.

A colour picture has margins where the depth camera beside it sees more. The pipeline cannot cut
them off as it does bars, since hands are still found there in depth.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from handwire.estimators.base import Estimator, Findings, Hints, Scene
from handwire.estimators.framing import Framing
from handwire.frame import Frame


class WithinMargins(Estimator):
    def __init__(self, inner: Estimator) -> None:
        self._inner = inner

    def is_due(self, scene: Scene) -> bool:
        return self._inner.is_due(scene)

    def scan(self, frames: Sequence[Frame]) -> Iterable[Any]:
        framing = Framing(frames[0].size, (0, 0), 0)
        if frames[0].depth_mm is not None:
            frames = [replace(frame, depth_mm=None) for frame in frames]
            framing = Framing.of(frames[0], 0)
        pictures = list(map(framing.upright, frames))
        return ((framing, *pair) for pair in zip(pictures, self._inner.scan(pictures), strict=True))

    def detect(self, _: Frame, scanned: Any, hints: Hints) -> Findings:
        framing, picture, scan = scanned
        hands, memory = self._inner.detect(picture, scan, hints)
        return Findings(list(map(framing.in_source, hands)), memory)
