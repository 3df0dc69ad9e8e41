"""Checks a result that was read from a file, so that no export has to."""

from functools import cache
from typing import Annotated, Any

import msgspec

from handwire.exports.rows import columns_of
from handwire.frame import MAX_SIDE_PIXELS
from handwire.result import Side
from handwire_client.hand import ALWAYS_THERE, CODINGS

Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 53)]
Length = Annotated[int, msgspec.Meta(ge=1, le=MAX_SIDE_PIXELS)]
Pixel = Annotated[int, msgspec.Meta(ge=-(1 << 20), le=1 << 20)]
Four = tuple[float, float, float, float]


class _Event(msgspec.Struct):
    type: str
    frame: Count
    time: float
    side: Side | None = None
    name: str | None = None


def check_body(body: dict[str, Any]) -> None:
    """Raise `msgspec.ValidationError`, which names the key, unless the body is a sound result."""
    names = msgspec.convert(body, _Names).joint_names
    msgspec.convert(body, _shape(len(names)))


class _Names(msgspec.Struct):
    joint_names: tuple[str, ...] = ()


@cache
def _shape(joints: int) -> type:
    """Return the type of a result whose hands have that many joints."""
    hand = msgspec.defstruct(
        "Hand",
        [
            (key, kind) if key in ALWAYS_THERE else (key, kind | None, None)
            for key in CODINGS
            if (kind := _field_type(key, joints))
        ],
        kw_only=True,
    )
    optional: dict[str, Any] = {
        **dict.fromkeys(("file", "view", "clock"), str),
        "start_time": float,
        "intrinsics": Four,
        "intrinsics_assumed": bool,
        "camera_to_world": tuple[Four, Four, Four, Four],
    }
    return msgspec.defstruct(
        "Result",
        [
            *[("frame", Count), ("time", float), ("width", Length), ("height", Length)],
            ("hands", list[hand]),  # type: ignore[valid-type]
            ("events", tuple[_Event, ...], ()),
            *((key, kind | None, None) for key, kind in optional.items()),
        ],
    )


def _field_type(key: str, joints: int) -> Any:
    def several(kind: Any, count: int) -> Any:
        return Annotated[list[kind], msgspec.Meta(min_length=count, max_length=count)]

    coding = CODINGS[key]
    special = {
        "id": Count,
        "side": Side,
        "box": several(Pixel, 4),
        "outline": Annotated[list[tuple[Pixel, Pixel]], msgspec.Meta(min_length=1)],
        "palm": dict[str, several(float, 3)],  # type: ignore[misc]
    }
    if key in special:
        return special[key]
    cells = several(coding.cell, len(coding.columns)) if coding.columns[1:] else coding.cell
    return cells if columns_of(key, ()) else several(cells, joints)
