"""Image files, as people save them."""

import re
import warnings
from pathlib import Path
from typing import BinaryIO, cast

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from handwire.errors import HandwireError, about, require
from handwire.frame import check_size, in_millimetres
from handwire_kernels.arrays import U8, U16, Array

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
ARRAY_SUFFIX = ".npy"
NEAREST_MM = 50  # no depth camera sees nearer
# The median of a scene with hands in reach, by the unit in mm. Centimetres would lie between.
USUAL_MEDIANS = {1000.0: (0.1, 10), 1.0: (200, 10_000)}
NORMALISED_PEAKS = (1, 255)  # depth that was scaled for display has lost its unit
UNIT_ADVICE = "give --depth-unit: 1000 for metres, 10 for centimetres, 1 for millimetres"

# Pillow can unpack 64-bit floats, which are NumPy's default, but its TIFF table lacks the row.
TiffImagePlugin.OPEN_INFO[b"II", 1, (3,), 1, (64,), ()] = ("F", "F;64F")

# check_size refuses such images in one line; Pillow would add its own.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def list_images(folder: Path, *, or_arrays: bool = False) -> list[Path]:
    """List a folder's images in natural order, in which `frame2` comes before `frame10`.

    With `or_arrays`, a folder that has no images gives its NumPy files.
    """
    with about(folder):
        visible = [path for path in folder.iterdir() if not path.name.startswith(".")]
        paths = [path for path in visible if path.suffix.lower() in IMAGE_SUFFIXES]
        if or_arrays and not paths:
            paths = [path for path in visible if path.suffix.lower() == ARRAY_SUFFIX]
        require(paths, "no images in this folder")
    return sorted(paths, key=natural_key)


def natural_key(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", path.stem.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path.name


def open_image(path: Path) -> Image.Image:
    """Return the decoded image, not yet turned by its EXIF orientation."""
    with about(path):
        require(path.stat().st_size, "the file is empty")
        return decode_image(path)


def decode_image(file: Path | BinaryIO) -> Image.Image:
    try:
        with Image.open(file) as image:
            check_size(*image.size)
            image.load()
    except UnidentifiedImageError as error:
        raise HandwireError("not an image that can be decoded") from error
    except (Image.DecompressionBombError, OSError, SyntaxError, ValueError) as error:
        raise HandwireError(f"cannot be decoded ({error})") from error
    return image


def turned_like(image: Image.Image, photo: Image.Image) -> Image.Image:
    turned = image.copy()
    tag = ExifTags.Base.Orientation
    turned.getexif()[tag] = photo.getexif().get(tag, 1)
    ImageOps.exif_transpose(turned, in_place=True)
    return turned


def is_deep(image: Image.Image) -> bool:
    """Tell whether the image has one channel of more than 8 bits."""
    return image.mode.startswith(("I", "F"))


def upright_bgr(image: Image.Image) -> U8:
    require(not is_deep(image), "a 16-bit grey image is depth, not colour")
    rgb = ImageOps.exif_transpose(image).convert("RGB")
    return cast(U8, cv2.cvtColor(np.asarray(rgb), cv2.COLOR_RGB2BGR))


def depth_in_mm(image: Image.Image | Array, unit_mm: float) -> U16:
    """Convert an image whose 1 means `unit_mm`. A unit that cannot be right is refused."""
    values = np.asarray(image)
    require(
        values.ndim == 2 and values.itemsize > 1,
        "an 8-bit or colour image cannot be depth, which needs 16 bits",
    )
    depth_mm = in_millimetres(values, unit_mm)
    if values.dtype.kind == "f" and not (depth_mm >= NEAREST_MM).any():
        require(
            not _readings(values).size,
            f"with a depth unit of {unit_mm:g} mm nothing in it is {NEAREST_MM} mm to 65 m away; "
            f"{UNIT_ADVICE}",
        )
    return depth_mm


def depth_unit_of(values: Array) -> float | None:
    """Tell the unit of floating-point depth, in mm. Return None if the image has no readings."""
    readings = _readings(values)
    if not readings.size:
        return None
    highest = float(readings.max())
    nearer = readings[readings < highest]  # some cameras write one large value for "no reading"
    median = float(np.median(nearer)) if nearer.size else highest
    for unit_mm, (least, most) in USUAL_MEDIANS.items():
        if least <= median <= most and highest not in NORMALISED_PEAKS:
            return unit_mm
    raise HandwireError(
        f"the unit of its depth is unclear, with values around {median:.3g} and up to "
        f"{highest:.3g}; {UNIT_ADVICE}"
    )


def _readings(values: Array) -> Array:
    return values[np.isfinite(values) & (values > 0)]
