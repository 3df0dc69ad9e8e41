"""What every estimator takes and returns: plain data, with no ids and no settled sides."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, get_args

from handwire.errors import require
from handwire.frame import Frame
from handwire.result import Side
from handwire.support.choices import Method
from handwire_kernels.arrays import F64, I32

Point = tuple[float, float]  # source pixels


@dataclass(frozen=True)
class Options:
    method: Method = "default"
    max_hands: int = 2
    min_confidence: float | None = None  # by default each estimator has its own
    # These override the colour forests' own settings.
    neighbours: int | None = None
    decay: float | None = None
    width: int | None = None

    def __post_init__(self) -> None:
        require(self.method in get_args(Method), f"no method {self.method!r}: use default or paper")
        require(0 <= (self.min_confidence or 0) <= 1, "the least confidence must be 0 to 1")


@dataclass(slots=True)
class Mask:
    confidence: float
    centre: Point  # on the hand itself
    angle: float  # of the arm: radians, 0 to pi anticlockwise from the bottom edge
    contours: list[I32]  # (n, 2) source pixels, around its pieces and their holes


@dataclass(slots=True)
class Pose:
    confidence: float
    centre: Point
    angle: float
    joints: F64  # (joints, 3) metres in camera space
    keypoints: F64  # (joints, 2) source pixels
    source: Literal["color", "depth", "both"]
    error: float | None = None  # the expected mean joint error, in metres


@dataclass(slots=True, eq=False)
class Detection:
    """A hand in one frame. It has a mask, poses, or both."""

    place: Point  # the middle of all that was seen, which is steadier than its centre
    leftness: float  # log odds
    mask: Mask | None = None
    # One for each side, since tracking has yet to settle which it is.
    poses: Mapping[Side, Pose] = field(default_factory=dict)

    def best_view(self, side: Side) -> Mask | Pose:
        """Return what knows most about the hand's centre and confidence."""
        return self.poses[side] if self.poses or not self.mask else self.mask


@dataclass(frozen=True)
class Hints:
    last: Sequence[Detection] = ()  # in the frame before, if this one follows on from it
    found: Sequence[Detection] = ()  # in this frame, by the estimators before this one


class Estimator(Protocol):
    joint_names: tuple[str, ...]  # empty if it gives no joints
    bones: Sequence[Sequence[int]]

    def scan(self, frames: Sequence[Frame]) -> Iterable[Any]:
        """Do the work that needs no hints, for frames of one size, so that it can run ahead."""

    def detect(self, frame: Frame, scan: Any, hints: Hints, /) -> list[Detection]:
        """Return the hands in a frame, the surest first, given its item of `scan`."""
