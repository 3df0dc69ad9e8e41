"""Video4Linux cameras."""

import errno
import os
import time
from collections.abc import Generator
from typing import cast

import cv2

from handwire.clock import steady_unix_s
from handwire.errors import HandwireError, require
from handwire.frame import Frame, check_size
from handwire.sources.base import Arrival, LiveSource, until_stalled
from handwire_kernels.arrays import U8

START_S = 5.0  # some cameras settle their exposure before the first frame
GRAB_S = 1  # OpenCV waits 10 s for a frame, unless the environment says otherwise
ADVICE = {
    errno.ENOENT: "no such camera; `handwire doctor` lists them",
    errno.EACCES: "no permission to use it; join the `video` group and log in again",
}


def check_access(device: str) -> None:
    """OpenCV does not say why a camera would not open."""
    try:
        os.close(os.open(device, os.O_RDWR | os.O_NONBLOCK))
    except OSError as error:
        raise HandwireError(ADVICE.get(error.errno or 0, error.strerror)) from error


class Webcam(LiveSource):
    def arrivals(self) -> Generator[Arrival | None, None, None]:
        check_access(self.address.target)
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # it logs at each retry
        os.environ["OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT"] = str(GRAB_S)
        camera = cv2.VideoCapture(self.address.target, cv2.CAP_V4L2)
        try:
            require(camera.isOpened(), "it gives no video, or another program is using it")
            self._choose_mode(camera)
            yield from until_stalled(lambda: _wait(camera), START_S)
        finally:
            camera.release()

    def _choose_mode(self, camera: cv2.VideoCapture) -> None:
        """The driver takes the nearest that it has."""
        # Over USB 2 only compressed frames reach the full rate. Other cameras ignore this.
        camera.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        sides = (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)
        for side, pixels in zip(sides, self.address.size or (), strict=False):
            camera.set(side, pixels)
        if self.address.fps:
            camera.set(cv2.CAP_PROP_FPS, self.address.fps)
        check_size(*(int(camera.get(side)) for side in sides))


def _wait(camera: cv2.VideoCapture) -> Arrival | None:
    asked_s = time.monotonic()
    if not camera.grab():
        has_waited = time.monotonic() - asked_s > GRAB_S / 2
        require(has_waited, "it was unplugged, or another program is using it")
        return None

    def decode() -> Frame | None:
        try:
            is_whole, bgr = camera.retrieve()
        except cv2.error:
            return None
        # The driver's stamp is on the monotonic clock, if it keeps one.
        stamp_s = camera.get(cv2.CAP_PROP_POS_MSEC) / 1000
        time_s = steady_unix_s(stamp_s if 0 <= time.monotonic() - stamp_s < 1 else None)
        return Frame(cast(U8, bgr), time_s=time_s) if is_whole else None

    return decode
