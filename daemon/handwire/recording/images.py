"""Compresses the images of a `frames` message.

The difference between rows, under Zstandard, is about as small as PNG in a fifth of the time.
"""

import io
from typing import Any

import cv2
import numpy as np
import zstandard

from handwire.errors import HandwireError, require
from handwire.frame import check_size
from handwire.support.images import decode_image, upright_bgr
from handwire_client import protocol
from handwire_kernels.arrays import Array

LOSSLESS, JPEG = "rows+zstd", "jpeg"


def pack_images(body: dict[str, Any], jpeg_quality: int | None) -> dict[str, Any]:
    color, depth_mm = protocol.decode_images(body)
    packed: dict[str, Any] = {"color_coding": JPEG if jpeg_quality else LOSSLESS}
    if color is not None and jpeg_quality:
        quality = [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality]
        packed["color"] = cv2.imencode(".jpg", color, quality)[1].tobytes()
    elif color is not None:
        packed["color"] = _compress(color)
    if depth_mm is not None:
        packed["depth"] = _compress(depth_mm)
    return body | packed


def unpack_images(body: dict[str, Any]) -> dict[str, Any]:
    """Return the message as it was before its images were compressed."""
    body = dict(body)
    try:
        width, height, color, depth_mm = body["width"], body["height"], None, None
        check_size(width, height)
        if body.pop("color_coding") == JPEG and body["color"]:
            color = upright_bgr(decode_image(io.BytesIO(body["color"])))
        elif body["color"]:
            color = _expand(body["color"], np.empty((height, width, 3), np.uint8))
        if body["depth"]:
            depth_mm = _expand(body["depth"], np.empty((height, width), "<u2"))
    except (LookupError, TypeError, zstandard.ZstdError) as error:
        raise HandwireError(f"frame {body['frame']} is damaged ({error!r})") from error
    return body | protocol.encode_images(color, depth_mm)


def _compress(image: Array) -> bytes:
    differences = image.copy()
    differences[1:] -= image[:-1]  # wraps around, which the sum undoes
    return zstandard.compress(differences.data, level=1)


def _expand(data: bytes, image: Array) -> Array:
    reader = zstandard.ZstdDecompressor().stream_reader(data)
    filled = reader.readinto(image.reshape(-1).view(np.uint8).data)
    require(filled == image.nbytes, "an image is shorter than its size says")
    for row in range(1, len(image)):  # several times as fast as `cumsum` down the columns
        image[row] += image[row - 1]
    return image
