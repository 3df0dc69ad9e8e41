"""Image files, as people save them."""

import re
import warnings
from pathlib import Path
from typing import BinaryIO, cast

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from handwire.errors import HandwireError, about, require
from handwire.files import atomic_write
from handwire.frame import check_size, in_millimetres
from handwire_kernels.arrays import U8, U16

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}

# check_size refuses such images in one line; Pillow would add its own.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def list_images(folder: Path) -> list[Path]:
    """In natural order: `frame2` comes before `frame10`. Other files are passed over."""
    with about(folder):
        paths = [
            path
            for path in folder.iterdir()
            if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
        ]
        require(paths, "no images in this folder")
    return sorted(paths, key=_natural_key)


def _natural_key(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", path.stem.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path.name


def open_image(path: Path) -> Image.Image:
    """Decoded, and not yet turned by its EXIF orientation."""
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
    """One channel of more than 8 bits."""
    return image.mode.startswith(("I", "F"))


def upright_bgr(image: Image.Image) -> U8:
    require(not is_deep(image), "a 16-bit grey image is depth, not colour")
    rgb = ImageOps.exif_transpose(image).convert("RGB")
    return cast(U8, cv2.cvtColor(np.asarray(rgb), cv2.COLOR_RGB2BGR))


def write_png(path: Path, image: U8) -> None:
    with about(path), atomic_write(path) as file:
        file.write(cv2.imencode(".png", image)[1].tobytes())


def depth_in_mm(image: Image.Image, unit_mm: float) -> U16:
    require(is_deep(image), "an 8-bit or colour image cannot be depth, which needs 16 bits")
    return in_millimetres(np.asarray(image), unit_mm)
