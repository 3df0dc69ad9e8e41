"""Turns decoded video frames into the pictures that a player would show."""

from typing import cast

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from handwire.errors import require
from handwire.frame import check_size
from handwire_kernels.arrays import U8, U16, Array

MIN_STRETCH = 0.02  # scalers leave pixel shapes such as 1280:1281, which nobody can see
# Matrix coefficients, by their numbers in ITU-T H.273.
UNSPECIFIED, RESERVED, YCGCO, BT2020_CONSTANT_LUMINANCE = 2, 3, 8, 10
HDR_TRANSFERS = (16, 18)  # PQ and HLG
YCGCO_TO_BGR = np.array([[1, -1, -1], [1, 1, 0], [1, -1, 1]], np.float32)


class Converter:
    """Converts one video's frames. `pixel_aspect` is a stored pixel's width over its height."""

    def __init__(self, pixel_aspect: float = 1.0) -> None:
        self._stretch = pixel_aspect if abs(pixel_aspect - 1) >= MIN_STRETCH else 1.0
        self._reformatter = VideoReformatter()  # shared, so that its set-up is paid once
        self._display: list[int] = []

    def bgr(self, decoded: av.VideoFrame) -> U8:
        """Return the picture upright, with square pixels."""
        width, matrix = round(decoded.width * self._stretch), decoded.colorspace
        check_size(width, decoded.height)
        require(
            matrix <= BT2020_CONSTANT_LUMINANCE or decoded.format.is_rgb,
            f"its colour matrix (number {matrix} of H.273) is not supported; convert it to BT.709",
        )
        # FFmpeg's scaler refuses these three.
        if matrix in (RESERVED, YCGCO, BT2020_CONSTANT_LUMINANCE):
            decoded.colorspace = UNSPECIFIED
        if matrix in (YCGCO, BT2020_CONSTANT_LUMINANCE) and not decoded.format.is_rgb:
            convert = _from_ycgco if matrix == YCGCO else _from_constant_luminance
            image = np.rint(convert(self._planes(decoded, width)).clip(0, 1) * 255).astype(np.uint8)
        elif decoded.color_trc in HDR_TRANSFERS:
            from handwire.sources.hdr import to_sdr  # other video need not wait for Numba

            rgb = self._reformatter.reformat(
                decoded, width, None, "rgb48le", threads=1
            ).to_ndarray()
            image = to_sdr(cast(U16, rgb), decoded.color_trc)
        else:
            image = self._reformatter.reformat(
                decoded, width, None, "bgr24", threads=1
            ).to_ndarray()
        return cast(U8, self.upright(image, decoded))

    def upright(self, image: Array, decoded: av.VideoFrame) -> Array:
        """Turn and flip an image of `decoded` as its display matrix says."""
        if not self._display:  # asking ties a frame in a cycle, which keeps its pixels alive
            found = decoded.side_data.get("DISPLAYMATRIX")
            self._display = (
                np.frombuffer(bytes(found), np.int32)[:5].tolist() if found else [1, 0, 0, 0, 1]
            )
        # The pixel (x, y) is shown at (a x + c y, b x + d y): see libavutil/display.h.
        a, b, _, c, d = self._display
        if abs(b) > abs(a):
            image, a, d = image.swapaxes(0, 1), c, b
        return np.ascontiguousarray(image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])

    def _planes(self, decoded: av.VideoFrame, width: int) -> Array:
        """Return (h, w, 3): luma from 0 to 1, and the two differences from -0.5 to 0.5."""
        is_full = decoded.color_range == ColorRange.JPEG
        planes = self._reformatter.reformat(decoded, width, None, "yuv444p", threads=1).to_ndarray()
        zeros = np.array([0 if is_full else 16, 128, 128], np.float32)
        spans = np.array([255] * 3 if is_full else [219, 224, 224], np.float32)
        return np.asarray((np.dstack(list(planes)) - zeros) / spans)


def _from_ycgco(planes: Array) -> Array:
    return cv2.transform(planes, YCGCO_TO_BGR)


def _from_constant_luminance(planes: Array) -> Array:
    """Invert table 4 of ITU-R BT.2020, in which green follows from linear light."""
    luma, cb, cr = planes.transpose(2, 0, 1)
    blue = luma + cb * np.where(cb > 0, np.float32(1.5816), np.float32(1.9404))
    red = luma + cr * np.where(cr > 0, np.float32(0.9936), np.float32(1.7184))
    light = ((_linear(luma) - 0.2627 * _linear(red) - 0.0593 * _linear(blue)) / 0.678).clip(0)
    green = np.where(light < 0.018, 4.5 * light, 1.099 * light**0.45 - 0.099)
    return np.dstack([blue, green, red])


def _linear(signal: Array) -> Array:
    return np.where(signal < 0.081, signal / 4.5, ((signal.clip(0) + 0.099) / 1.099) ** (1 / 0.45))
