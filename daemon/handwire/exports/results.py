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
    """The results and frames are read anew on each pass, so memory stays flat."""

    source_name: str
    results: Callable[[], Iterator[Result]]
    frames: Callable[[], Generator[Frame, None, None]] | None = None

    def read(self) -> Iterator[Result]:
        return map(with_bones, self.results())

    def joint_names(self) -> tuple[str, ...]:
        """Return the first that any result has. A stream keeps one skeleton."""
        return next((each.joint_names for each in self.results() if each.joint_names), ())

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
                if own:
                    _check_pair(result, own)
                yield result, own


def _check_pair(result: Result, frame: Frame) -> None:
    problem = f"the images are not those of these results: frame {result.frame}"
    sizes = ("{}x{}".format(*each.size) for each in (frame, result))
    require(frame.size == result.size, "{} is {}, not {}".format(problem, *sizes))
    is_same_file = not (frame.file_name and result.file) or frame.file_name == result.file
    require(is_same_file, f"{problem} is {frame.file_name}, not {result.file}")


def with_bones(result: Result) -> Result:
    """Add the lines between the standard joints, which a file of results does not hold."""
    return replace(result, bones=BONES) if result.joint_names == MEDIAPIPE_JOINTS else result
