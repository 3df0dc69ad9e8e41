"""What every estimator takes and returns: plain data, with no ids and no settled sides."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple, get_args, get_origin

from handwire.errors import require
from handwire.estimators.motion import EVERYWHERE, Motion
from handwire.frame import Frame, Intrinsics
from handwire.result import Side
from handwire.support.choices import MAX_HANDS, Estimate, Method, Quality, Rotation, View
from handwire_kernels.arrays import F64, I32

Point = tuple[float, float]  # pixels

IDLE_AFTER = 10  # frames
SEARCH_EVERY = 3  # frames, for hands that are not being followed


@dataclass(frozen=True, kw_only=True)
class Options:
    """A tracker's options, as `docs/service.md` describes them."""

    method: Method = "default"
    view: View = "auto"
    estimate: Estimate = "both"
    quality: Quality = "fast"
    max_hands: int = 2
    min_confidence: float | None = None  # by default each estimator has its own
    rotate: Rotation = 0
    mirrored: bool = False
    smooth: bool = True
    # These override the colour forests' own settings.
    neighbours: int | None = None
    decay: float | None = None
    width: int | None = None

    def __post_init__(self) -> None:
        for option in fields(self):
            given, choices = getattr(self, option.name), get_args(option.type)
            if get_origin(option.type) is Literal:
                listed = ", ".join(map(str, choices))
                require(given in choices, f"no {option.name} {given!r}: use one of {listed}")
        require(self.max_hands in range(1, MAX_HANDS + 1), f"max hands must be 1 to {MAX_HANDS}")
        require(0 <= (self.min_confidence or 0) <= 1, "min confidence must be 0 to 1")
        require(
            self.method == "default" or self.estimate != "joints",
            "the published method gives no joints from colour; leave out --estimate joints",
        )


@dataclass(slots=True)
class Mask:
    confidence: float
    centre: Point  # on the hand itself
    angle: float  # of the arm: radians, 0 to pi anticlockwise from the bottom edge
    contours: list[I32]  # (n, 2) pixels, around its pieces and their holes
    leftness: float = 0.0  # log odds
    # Such a mask, and its side, mean nothing on a camera that faces people.
    assumes_wearer: bool = False
    reaches_edge: bool = False  # of the frame


@dataclass(slots=True)
class Pose:
    confidence: float
    centre: Point
    angle: float
    joints: F64  # (joints, 3) metres in camera space
    keypoints: F64  # (joints, 2) pixels
    source: Literal["color", "depth", "both"]
    error: float | None = None  # the expected mean joint error, in metres
    wearer: float | None = None  # log odds that it is the hand of someone who wears the camera
    is_standard: bool = True  # its joints are MediaPipe's 21


@dataclass(slots=True, eq=False)
class Detection:
    """A hand in one frame. It has a mask, poses, or both."""

    place: Point  # the middle of all that was seen, which is steadier than its centre
    mask: Mask | None = None
    # One for each side, since tracking has yet to settle which it is.
    poses: Mapping[Side, Pose] = field(default_factory=dict)
    pose_leftness: float = 0.0  # log odds
    gesture: str | None = None  # in this frame alone
    contact: float | None = None
    # Too doubtful to count as a hand. It becomes the mask of a wearer's hand that has joints.
    faint_mask: Mask | None = None

    @property
    def leftness(self) -> float:
        return self.pose_leftness + (self.mask.leftness if self.mask else 0)

    def standard_pose(self) -> Pose | None:
        """Return the pose of the likelier side, if it has MediaPipe's joints."""
        pose = self.poses.get("left" if self.leftness > 0 else "right")
        return pose if pose and pose.is_standard else None

    def best_part(self, side: Side) -> Mask | Pose:
        """Return the part that knows most about the hand's centre and confidence."""
        return self.poses[side] if self.poses or not self.mask else self.mask


@dataclass(frozen=True)
class Scene:
    """What the frames before have shown of the stream."""

    view: View = "auto"  # which it stays until there is no doubt
    frames: int = 0  # since the stream began, or last broke off
    hands: int = 0  # in the last frame
    strangers: int = 0  # other people's hands in the last frame, which were left out
    empty_frames: int = 0  # in a row with no hand, and close together in time
    motion: Motion = EVERYWHERE  # where a hand can have come into an empty view

    @property
    def is_idle(self) -> bool:
        """Whether the view has been empty for too long for a hand to be just a frame away."""
        return self.empty_frames >= IDLE_AFTER


@dataclass(frozen=True)
class Hints:
    scene: Scene = Scene()
    memory: Any = None  # what this estimator last returned as such, unless the stream broke off
    found: Sequence[Detection] = ()  # in this frame, by the estimators before this one
    intrinsics: Intrinsics | None = None  # the frame's, or else assumed ones


class Findings(NamedTuple):
    hands: list[Detection]  # the surest first
    memory: Any = None


class Estimator:
    """Finds hands in a frame. It keeps nothing between frames."""

    joint_names: tuple[str, ...] = ()
    bones: Sequence[Sequence[int]] = ()

    def is_due(self, scene: Scene) -> bool:
        """Tell whether the next frame needs this estimator."""
        return True

    def scan(self, frames: Sequence[Frame]) -> Iterable[Any]:
        """Do the work that needs no hints, for frames of one size, so that it can run ahead."""
        return frames

    def detect(self, frame: Frame, scan: Any, hints: Hints, /) -> Findings:
        """Return the hands in a frame, given its item of `scan`."""
        raise NotImplementedError
