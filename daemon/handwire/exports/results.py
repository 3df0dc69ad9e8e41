"""One source's results, as the exports read them."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from handwire.errors import require
from handwire.estimators.anatomy import BONES, MEDIAPIPE_JOINTS
from handwire.frame import Frame
from handwire.result import Result


@dataclass(frozen=True)
class Results:
    """They are read anew on each pass, so memory stays flat."""

    source_name: str
    results: Callable[[], Iterator[Result]]
    frames: Callable[[], Generator[Frame, None, None]] | None = None

    def read(self) -> Iterator[Result]:
        return map(with_bones, self.results())

    def with_frames(self) -> Iterator[tuple[Result, Frame | None]]:
        """Yield each result with the frame of its number, where there is one."""
        if not self.frames:
            yield from ((result, None) for result in self.read())
            return
        with closing(self.frames()) as frames:
            frame, last, shift = next(frames, None), -1, 0
            for result in self.read():
                # After a restart of the service, a recording's frames are numbered on.
                shift = max(shift, last + 1 - result.frame)
                last = result.frame + shift
                while frame and frame.index < last:
                    frame = next(frames, None)
                own = frame if frame and frame.index == last else None
                require(not own or own.size == result.size, "the images are not of these results")
                yield result, own


def with_bones(result: Result) -> Result:
    """A file of results names the joints, but not the lines between them."""
    return replace(result, bones=BONES) if result.joint_names == MEDIAPIPE_JOINTS else result
