"""Writes a job's outputs, as partial files until all are whole."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import BinaryIO

import cv2
import msgspec
import numpy as np

from handwire.analysis.picture import picture_quality
from handwire.batch.job import Job
from handwire.batch.resume import Resumption
from handwire.errors import about
from handwire.exports import FORMATS
from handwire.exports.results import Results
from handwire.frame import Frame
from handwire.result import Result
from handwire.sources.base import FileSource
from handwire.support.files import open_for_writing
from handwire.support.signed_png import encode_png

QUALITY_EVERY = 10  # frames


class Outputs:
    """Masks and the overlay are written frame by frame. Exports are made from the lines."""

    def __init__(
        self, job: Job, source: FileSource, outputs: Sequence[str], may_resume: bool
    ) -> None:
        self._job, self._outputs = job, outputs
        self._results = Results(job.name, self._read, source.frames)
        self._formats = [output for output in outputs if output in FORMATS]
        self._logs = [job.partial_file("lines")]
        if any(FORMATS[each].needs_contours for each in self._formats):
            self._logs.append(job.state_file(".contours"))
        resumable = math.inf if may_resume and "overlay" not in outputs else 0
        if "masks" in outputs:
            resumable = min(resumable, len(job.mask_files()))
            for stale in () if resumable else job.mask_files():  # it may have been longer
                stale.unlink()
            job.file("masks").mkdir(exist_ok=True)
        self.resumption = Resumption(self._logs, resumable)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Open the outputs. After a failure only the lines are kept, for a later run to resume."""
        try:
            with ExitStack() as self._files:
                self._lines, *self._contours = (
                    self._files.enter_context(open_for_writing(path, "a")) for path in self._logs
                )
                self._overlay = None
                if "overlay" in self._outputs:
                    from handwire.exports.overlay import OverlayVideo

                    video = OverlayVideo(self._open("overlay"))
                    self._overlay = self._files.enter_context(closing(video))
                yield
            for output in self._formats:
                with ExitStack() as self._files:
                    FORMATS[output].write(self._results, self._open(output))
            self._sync()
        except BaseException:
            for output in set(self._outputs) - {"lines", "masks"}:
                self._job.partial_file(output).unlink(missing_ok=True)
            raise
        self._job.state_file(".contours").unlink(missing_ok=True)

    def _open(self, output: str) -> BinaryIO:
        file = open_for_writing(self._job.partial_file(output), "w", self._job.file(output))
        return self._files.enter_context(file)

    def add(self, frame: Frame, result: Result) -> None:
        if "masks" in self._outputs:
            self._write_mask(result)
        if self._overlay:
            self._overlay.add(frame, result)
        for file in self._contours:
            file.write(_line([[each.tolist() for each in hand.contours] for hand in result.hands]))
        body = result.to_dict()
        if result.events:
            body["events"] = [event.to_body() for event in result.events]
        if frame.color is not None and frame.index % QUALITY_EVERY == 0:
            body |= picture_quality(frame.color)
        self._lines.write(_line(body))  # last, so that a frame with a line has it all

    def flush(self) -> None:
        for file in (*self._contours, self._lines):
            file.flush()

    def _write_mask(self, result: Result) -> None:
        path = self._job.file("masks") / f"{result.frame:06d}.png"
        partial = path.with_name(".handwire.partial")
        with open_for_writing(partial, "w", path) as file:
            # Flat areas need no filter.
            file.write(encode_png(result.mask, cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE))
        partial.replace(path)

    def _read(self) -> Iterator[Result]:
        with ExitStack() as files:
            logs = [files.enter_context(path.open("rb")) for path in self._logs]
            for lines in zip(*logs, strict=True):
                yield Result.from_dict(*map(msgspec.json.decode, lines))

    def _sync(self) -> None:
        for output in set(self._outputs) - {"masks"}:
            with about(self._job.file(output)), self._job.partial_file(output).open("r+b") as file:
                os.fsync(file.fileno())


def _line(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=np.generic.item) + b"\n"
