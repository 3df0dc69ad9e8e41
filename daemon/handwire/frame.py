"""What enters the pipeline."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import cv2
import numpy as np

from handwire.errors import HandwireError, MissingIntrinsicsError, require
from handwire_client import protocol
from handwire_kernels.arrays import F64, U8, U16, Array

MAX_SIDE_PIXELS = protocol.MAX_SIDE_PIXELS
MAX_FRAME_BYTES = 5 * MAX_SIDE_PIXELS**2 + 4096
MIN_FOCAL, MAX_FOCAL = 20, 20_000

Intrinsics = tuple[float, float, float, float]  # fx, fy, cx, cy in pixels


@dataclass(frozen=True)
class Frame:
    """A colour image, a depth image, or both, aligned pixel for pixel."""

    color: U8 | None = None  # (h, w, 3) BGR
    depth_mm: U16 | None = None  # (h, w); 0 is no reading
    intrinsics: Intrinsics | None = None  # needed with depth, optional with colour
    index: int = 0  # in its source
    time_s: float = 0.0
    still: bool = False  # unrelated to the frame before it
    file_name: str | None = None  # of the image file that it was read from
    clock: str | None = None  # that `time_s` is on: see docs/sources.md
    start_time: float | None = None  # the Unix time at which a file's clock reads 0, if it says
    camera_to_world: F64 | None = None  # (4, 4), in metres

    def __post_init__(self) -> None:
        require(self.color is not None or self.depth_mm is not None, "a frame needs an image")
        require(math.isfinite(self.time_s), f"a frame's time cannot be {self.time_s}")
        if self.intrinsics is not None:
            object.__setattr__(self, "intrinsics", checked_intrinsics(self.intrinsics))
        if self.camera_to_world is not None:
            object.__setattr__(self, "camera_to_world", _checked_pose(self.camera_to_world))
        if self.color is not None:
            _check_image(self.color, np.uint8, (3,), "a colour image is (h, w, 3) uint8 BGR")
        if self.depth_mm is not None:
            _check_image(self.depth_mm, np.uint16, (), "a depth image is (h, w) uint16 mm")
            if self.intrinsics is None:
                raise MissingIntrinsicsError(
                    "depth needs the camera's intrinsics: give --intrinsics FX,FY,CX,CY"
                )
            _, _, cx, cy = self.intrinsics
            width, height = self.size
            require(
                0 <= cx <= width and 0 <= cy <= height,
                f"the intrinsics put the centre at {cx:g},{cy:g}, "
                f"outside this {width}x{height} image",
            )
            require(
                self.depth_mm.shape == (height, width),
                "aligned colour and depth images have one size",
            )

    @property
    def images(self) -> dict[str, Array]:
        """The images that it has, by field name."""
        images = {"color": self.color, "depth_mm": self.depth_mm}
        return {name: image for name, image in images.items() if image is not None}

    @property
    def size(self) -> tuple[int, int]:
        """Width, height."""
        height, width = next(iter(self.images.values())).shape[:2]
        return width, height

    @classmethod
    def blank(cls, *, color: bool, depth: bool) -> Self:
        bgr, depth_mm = np.zeros((240, 320, 3), np.uint8), np.zeros((240, 320), np.uint16)
        return cls(bgr if color else None, depth_mm if depth else None, (240, 240, 160, 120))

    @classmethod
    def from_rgb(cls, rgb: U8, **fields: Any) -> Self:
        _check_image(rgb, np.uint8, (3,), "an RGB image is (h, w, 3) uint8")
        return cls(np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), np.uint8), **fields)

    def numbered(self, index: int) -> Self:
        return replace(self, index=index)

    def to_body(self) -> dict[str, Any]:
        """Return the body of a `frames` message, which shares this frame's memory."""
        camera = self.intrinsics and list(self.intrinsics)
        header: dict[str, Any] = {
            "frame": self.index,
            "time": self.time_s,
            "still": self.still,
            "clock": self.clock,
        }
        if self.camera_to_world is not None:
            header["camera_to_world"] = self.camera_to_world.tolist()
        return header | {"intrinsics": camera} | protocol.encode_images(self.color, self.depth_mm)

    @classmethod
    def from_body(cls, body: dict[str, Any]) -> Self:
        images, camera = protocol.decode_images(body), body["intrinsics"] or None
        return cls(
            *images,
            camera,
            body["frame"],
            body["time"],
            bool(body["still"]),
            clock=body.get("clock"),
            camera_to_world=body.get("camera_to_world"),
        )


def _check_image(image: object, dtype: type, channels: tuple[int, ...], rule: str) -> None:
    if not isinstance(image, np.ndarray):
        raise HandwireError(f"{rule}, not {type(image).__name__}")
    if image.dtype != dtype or image.ndim < 2 or image.shape[2:] != channels:
        raise HandwireError(f"{rule}, not {image.shape} {image.dtype}")
    check_size(image.shape[1], image.shape[0])


def _checked_pose(given: object) -> F64:
    rule = "a camera's pose is a 4x4 matrix that only turns and shifts, with a last row of 0 0 0 1"
    try:
        matrix = np.array(given, float)
    except (TypeError, ValueError) as error:
        raise HandwireError(rule) from error
    require(matrix.shape == (4, 4) and np.isfinite(matrix).all(), rule)
    turn = matrix[:3, :3]
    errors = np.abs(turn @ turn.T - np.eye(3)).max(), np.abs(matrix[3] - (0, 0, 0, 1)).max()
    require(max(errors) < 0.01 and np.linalg.det(turn) > 0, rule)
    return matrix


def check_size(width: int, height: int) -> None:
    require(
        min(width, height) >= 1 and max(width, height) <= MAX_SIDE_PIXELS,
        f"the image is {width}x{height}; each side must be 1 to {MAX_SIDE_PIXELS} pixels",
    )


def checked_intrinsics(given: str | Iterable[float]) -> Intrinsics:
    try:
        parts = given.strip("()[] ").replace(",", " ").split() if isinstance(given, str) else given
        fx, fy, cx, cy = map(float, parts)
    except (TypeError, ValueError) as error:
        raise HandwireError(f"intrinsics are four numbers, FX,FY,CX,CY, not {given!r}") from error
    require(
        MIN_FOCAL <= fx <= MAX_FOCAL and MIN_FOCAL <= fy <= MAX_FOCAL and math.isfinite(cx + cy),
        f"intrinsics are in pixels, with focal lengths of {MIN_FOCAL} to {MAX_FOCAL}",
    )
    return fx, fy, cx, cy


def in_millimetres(values: Array, unit_mm: float) -> U16:
    """Return a copy in whole millimetres, with 0 for whatever is no reading."""
    require(1e-4 <= unit_mm <= 1000, f"the depth unit is in mm, 0.0001 to 1000, not {unit_mm}")
    if values.dtype == np.uint16 and unit_mm == 1:
        return values.copy()
    with np.errstate(over="ignore"):  # the largest float means "no reading" to some programs
        scaled = np.rint(values * np.float32(unit_mm))
    # The largest 16-bit value means "no reading" to some cameras, whatever the unit.
    is_reading = (scaled > 0) & (scaled < 65535) & (values != np.uint16(65535))
    return np.where(is_reading, scaled, 0).astype(np.uint16)
