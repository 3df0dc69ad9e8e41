"""Pupil Core's scene camera: live from Pupil Capture, or from a recording's folder."""

import io
import math
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import cv2
import msgpack
import numpy as np
import zmq

from handwire.errors import HandwireError, about, require
from handwire.frame import MAX_FRAME_BYTES, Frame, check_size
from handwire.sources.base import WAIT_S, Arrival, FileSource, LiveSource, until_stalled
from handwire.sources.video import VideoFile
from handwire.support.images import decode_image, upright_bgr
from handwire_kernels.arrays import F64, U8

ANSWER_MS = 700


class PupilCapture(LiveSource):
    """Times are Pupil's own, so that they line up with its gaze data."""

    clock = "pupil"

    def arrivals(self) -> Generator[Arrival | None, None, None]:
        host = self.address.target.partition(":")[0]
        with _socket(zmq.SUB) as scene:
            scene.rcvhwm, scene.maxmsgsize = 4, MAX_FRAME_BYTES
            scene.subscribe(b"frame.world")
            scene.connect(f"tcp://{host}:{self._port()}")

            def wait() -> Arrival | None:
                has_come = scene.poll(round(WAIT_S * 1000))
                return partial(_decode, scene.recv_multipart()) if has_come else None

            # A Capture that was launched again has a new port, so ask as soon as frames pause.
            for arrival in until_stalled(wait):
                if not arrival:
                    port = scene.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2]
                    require(self._port() == int(port), "Pupil Capture was launched again")
                yield arrival

    def _port(self) -> int:
        with _socket(zmq.REQ) as remote:
            remote.maxmsgsize = 1024
            remote.connect(f"tcp://{self.address.target}")
            remote.send(b"SUB_PORT")  # nothing else is safe: commands match on their first letter
            require(remote.poll(ANSWER_MS), f"no Pupil Capture answers at {self.address.target}")
            answer = remote.recv()
        require(answer.isdigit(), f"what answers at {self.address.target} is not Pupil Capture")
        return int(answer)


def _socket(kind: int) -> zmq.Socket[bytes]:
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
    socket.linger = 0
    return socket


def _decode(parts: list[bytes]) -> Frame | None:
    try:
        header, data = msgpack.unpackb(parts[1]), parts[2]
        width, height, time_s = header["width"], header["height"], float(header["timestamp"])
        check_size(width, height)
        bgr = _as_bgr(header["format"], data, width, height)
    except (HandwireError, LookupError, TypeError, ValueError, cv2.error):
        return None
    return Frame(bgr, time_s=time_s) if math.isfinite(time_s) else None


def _as_bgr(layout: str, data: bytes, width: int, height: int) -> U8:
    values = np.frombuffer(data, np.uint8)
    if layout == "jpeg":
        return upright_bgr(decode_image(io.BytesIO(data)))
    if layout == "bgr":
        return values.reshape(height, width, 3)
    luma = values[: width * height].reshape(height, width)
    if layout == "gray":
        return cast(U8, cv2.cvtColor(luma, cv2.COLOR_GRAY2BGR))
    # `yuv`: the JPEG's own planes, with colour at half the width and the same or half the height.
    blue, red = (
        cv2.resize(plane, (width, height))
        for plane in values[width * height :].reshape(2, -1, width // 2)
    )
    return cast(U8, cv2.cvtColor(cv2.merge([luma, red, blue]), cv2.COLOR_YCrCb2BGR))


class PupilRecording(FileSource):
    def __init__(self, folder: Path) -> None:
        """Capture starts `world_001` and so on when the camera is plugged in again."""
        patterns = [
            f"{stem}.{end}" for stem in ("world", "world_[0-9]*") for end in ("mp4", "mjpeg")
        ]
        self._parts = sorted(path for pattern in patterns for path in folder.glob(pattern))
        self.label = str(folder)

    def read(self) -> Generator[Frame, None, None]:
        index, time_s = 0, 0.0
        for part in self._parts:
            times_s, offset_s = _timestamps(part), time_s
            for frame in VideoFile(part).frames():
                # After a crash the timestamps are missing, and the video's own clock takes over.
                if frame.index < len(times_s):
                    offset_s = float(times_s[frame.index]) - frame.time_s
                time_s = offset_s + frame.time_s
                yield replace(
                    frame,
                    index=index,
                    time_s=time_s,
                    clock="pupil" if len(times_s) else "file",
                    start_time=None,
                )
                index += 1


def _timestamps(video: Path) -> F64:
    path = video.with_name(f"{video.stem}_timestamps.npy")
    if not path.exists():
        return np.empty(0)
    with about(path):
        try:
            times_s = np.asarray(np.load(path, mmap_mode="r"), np.float64)
        except (ValueError, EOFError) as error:
            raise HandwireError("damaged; without it, times come from the video") from error
        require(times_s.ndim == 1 and np.isfinite(times_s).all(), "not a list of times")
    return times_s
