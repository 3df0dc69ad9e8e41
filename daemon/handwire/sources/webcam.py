"""Video4Linux cameras."""

import errno
import os
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import cast

import av
import cv2

from handwire.errors import HandwireError, require
from handwire.frame import Frame, check_size
from handwire.sources.base import Arrival, LiveSource, until_stalled
from handwire.sources.pictures import Converter
from handwire.sources.video import DECODER_OPTIONS
from handwire.support.clock import steady_unix_s
from handwire_kernels.arrays import U8

START_S = 5.0  # some cameras settle their exposure before the first frame
GRAB_S = 1  # OpenCV waits 10 s for a frame, unless the environment says otherwise
MJPG = cv2.VideoWriter.fourcc(*"MJPG")
# Most sensors are 16:9, and their 4:3 modes crop the sides, where hands are.
# Over USB 2 only compressed frames reach the full rate at the larger size.
COMPRESSED_SIZE, RAW_SIZE = (1280, 720), (640, 360)
ADVICE = {
    errno.ENOENT: "no such camera; `handwire doctor` lists them",
    errno.EACCES: "no permission to use it; join the `video` group and log in again",
}

ToBgr = Callable[[U8], U8 | None]


def check_access(device: str) -> None:
    """Raise an error that says why a camera cannot be opened, as OpenCV does not."""
    try:
        os.close(os.open(device, os.O_RDWR | os.O_NONBLOCK))
    except OSError as error:
        raise HandwireError(ADVICE.get(error.errno or 0, error.strerror)) from error


class Webcam(LiveSource):
    def arrivals(self) -> Generator[Arrival | None, None, None]:
        check_access(self.address.target)
        # Or it logs at each retry. OpenCV 4.12 has this function at its top level.
        getattr(cv2.utils, "logging", cv2).setLogLevel(0)
        os.environ["OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT"] = str(GRAB_S)
        camera = cv2.VideoCapture(self.address.target, cv2.CAP_V4L2)
        try:
            require(camera.isOpened(), "it gives no video, or another program is using it")
            to_bgr = self._choose_mode(camera)
            yield from until_stalled(lambda: _wait(camera, to_bgr), START_S)
        finally:
            camera.release()

    def _choose_mode(self, camera: cv2.VideoCapture) -> ToBgr:
        """Ask for a mode, of which the driver takes the nearest, and return its decoder."""
        camera.set(cv2.CAP_PROP_FOURCC, MJPG)
        is_compressed = camera.get(cv2.CAP_PROP_FOURCC) == MJPG
        sides = (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)
        size = self.address.size or (COMPRESSED_SIZE if is_compressed else RAW_SIZE)
        for side, pixels in zip(sides, size, strict=True):
            camera.set(side, pixels)
        if self.address.fps:
            camera.set(cv2.CAP_PROP_FPS, self.address.fps)
        check_size(*(int(camera.get(side)) for side in sides))
        if is_compressed and camera.set(cv2.CAP_PROP_CONVERT_RGB, 0):
            return _jpeg_decoder()
        return lambda bgr: bgr


def _jpeg_decoder() -> ToBgr:
    """Many cameras pad their JPEGs, and OpenCV's libjpeg would print a warning for each."""
    codec, converter = av.VideoCodecContext.create("mjpeg", "r"), Converter()
    codec.options = dict(DECODER_OPTIONS)

    def to_bgr(jpeg: U8) -> U8 | None:
        with suppress(av.FFmpegError):
            for decoded in codec.decode(av.Packet(jpeg.tobytes())):
                return converter.bgr(decoded)
        return None

    return to_bgr


def _wait(camera: cv2.VideoCapture, to_bgr: ToBgr) -> Arrival | None:
    asked_s = time.monotonic()
    if not camera.grab():
        has_waited = time.monotonic() - asked_s > GRAB_S / 2
        require(has_waited, "it was unplugged, or another program is using it")
        return None

    def decode() -> Frame | None:
        try:
            is_whole, data = camera.retrieve()
        except cv2.error:
            return None
        # The driver's stamp is on the monotonic clock, if it keeps one.
        stamp_s = camera.get(cv2.CAP_PROP_POS_MSEC) / 1000
        time_s = steady_unix_s(stamp_s if 0 <= time.monotonic() - stamp_s < 1 else None)
        bgr = to_bgr(cast(U8, data)) if is_whole else None
        return None if bgr is None else Frame(bgr, time_s=time_s)

    return decode
