"""PNG files that say that handwire made them, so that a later command may replace them.

The signature holds a checksum, so a picture that someone has painted on is theirs.
"""

import struct
import zlib
from pathlib import Path

import cv2

from handwire.support.files import atomic_write, check_replaceable
from handwire_kernels.arrays import U8

END_BYTES = 12  # the IEND chunk


def _signature(body: bytes) -> bytes:
    chunk = b"tEXtSoftware\0handwire %08x" % zlib.crc32(body)
    return struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))


def encode_png(image: U8, *options: int) -> bytes:
    png = cv2.imencode(".png", image, options)[1].tobytes()
    return png[:-END_BYTES] + _signature(png[:-END_BYTES]) + png[-END_BYTES:]


def is_signed(path: Path) -> bool:
    tail_bytes = len(_signature(b"")) + END_BYTES
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - tail_bytes, 0))
        signature = file.read()[:-END_BYTES]
    # The first test spares reading a large file that is no picture.
    return b"handwire" in signature and signature == _signature(path.read_bytes()[:-tail_bytes])


def write_png(path: Path, image: U8) -> None:
    check_replaceable(path, is_signed)
    with atomic_write(path) as file:
        file.write(encode_png(image))
