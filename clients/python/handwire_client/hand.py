"""A hand's fields, listed once. Messages, typed results and tables all follow this list.

`docs/protocol.md` gives each field's meaning.
"""

# ruff: noqa: RUF009 (`_key` is `field`)

from collections.abc import Callable, Iterable, Sequence
from dataclasses import MISSING, dataclass, field, fields
from itertools import chain
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float64]
Side = Literal["left", "right"]

# The order of `angles`, and of `wrist_pose`.
ANGLE_NAMES = (
    *("thumb_cmc_spread", "thumb_cmc_flexion", "thumb_mcp_flexion", "thumb_ip_flexion"),
    *(
        f"{finger}_{angle}"
        for finger in ("index", "middle", "ring", "little")
        for angle in ("mcp_spread", "mcp_flexion", "pip_flexion", "dip_flexion")
    ),
)
POSE_NAMES = ("x", "y", "z", "qx", "qy", "qz", "qw")


@dataclass(frozen=True, slots=True)
class Palm:
    position: Floats  # metres
    direction: Floats  # unit, from the wrist towards the knuckles
    normal: Floats  # unit, out of the palm


class Coding(NamedTuple):
    """How a field goes into a message and comes out of one, and its columns in a table."""

    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]
    # `{key}` stands for the field's name. Those with `{joint}` repeat for each joint.
    columns: tuple[str, ...] = ("{key}",)
    cell: type = float  # in those columns


def _number(decimals: int) -> Coding:
    return Coding(lambda number: round(float(number), decimals), float)


def _vector(axes: str, decimals: int) -> Coding:
    columns = tuple("{key}_" + axis for axis in axes)
    return Coding(lambda vector: [round(each, decimals) for each in vector], tuple, columns)


def _numbers(columns: Iterable[str]) -> Coding:
    return Coding(lambda numbers: numbers.round(5).tolist(), np.array, tuple(columns))


def _points(axes: str, decimals: int, dtype: DTypeLike = float, column: str = "") -> Coding:
    def decode(rows: list[list[Any]]) -> NDArray[Any]:
        """Convert nested lists, twice as fast as `np.array` does."""
        flat = np.fromiter(chain.from_iterable(rows), dtype, len(axes) * len(rows))
        return flat.reshape(-1, len(axes))

    columns = tuple(f"{column}_{{joint}}_{axis}" for axis in axes if column)
    return Coding(lambda points: points.round(decimals).tolist(), decode, columns)


_TEXT = Coding(str, str, cell=str)
_PALM = Coding(
    lambda palm: {part: getattr(palm, part).round(5).tolist() for part in Palm.__match_args__},
    lambda body: Palm(*(np.array(body[part]) for part in Palm.__match_args__)),
    tuple(f"palm_{part}_{axis}" for part in Palm.__match_args__ for axis in "xyz"),
)


def _key(coding: Coding, default: object = MISSING) -> Any:
    return field(default=default, metadata={"coding": coding})


@dataclass(slots=True, kw_only=True)
class Hand:
    """Add a field at the end, so that the columns of tables keep their places."""

    id: int = _key(Coding(int, int, cell=int))
    side: Side = _key(_TEXT)
    confidence: float = _key(_number(3))
    angle: float = _key(_number(3))
    box: Sequence[int] = _key(_vector("xywh", 0)._replace(cell=int))
    centre: tuple[float, float] = _key(_vector("xy", 1))
    velocity: tuple[float, float] = _key(_vector("xy", 1))
    outline: NDArray[np.int32] = _key(_points("xy", 0, np.int32))
    # These need joints:
    error: float | None = _key(_number(5), None)
    pinch: float | None = _key(_number(5), None)
    grab: float | None = _key(_number(5), None)
    joints: Floats | None = _key(_points("xyz", 5, column="joint"), None)
    joint_velocities: Floats | None = _key(_points("xyz", 5, column="joint_velocity"), None)
    palm: Palm | None = _key(_PALM, None)
    keypoints: Floats | None = _key(_points("xy", 1, column="keypoint"), None)
    joints_from: Literal["color", "depth", "both"] | None = _key(_TEXT, None)
    gesture: str | None = _key(_TEXT, None)
    contact: float | None = _key(_number(3), None)  # it needs colour, but no joints
    angles: Floats | None = _key(_numbers(f"angle_{name}" for name in ANGLE_NAMES), None)
    wrist_pose: Floats | None = _key(_numbers(f"wrist_{name}" for name in POSE_NAMES), None)
    world_joints: Floats | None = _key(_points("xyz", 5, column="world"), None)

    def to_body(self) -> dict[str, Any]:
        return {
            key: coding.encode(value)
            for key, coding in CODINGS.items()
            if (value := getattr(self, key)) is not None
        }

    @classmethod
    def from_body(cls, body: dict[str, Any], **others: Any) -> Self:
        for key, coding in CODINGS.items():
            if (value := body.get(key)) is not None:
                others[key] = coding.decode(value)
        return cls(**others)


CODINGS: dict[str, Coding] = {each.name: each.metadata["coding"] for each in fields(Hand)}
ALWAYS_THERE = [each.name for each in fields(Hand) if each.default is MISSING]
