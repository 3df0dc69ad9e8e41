"""RealSense cameras, and their `.bag` and `.db3` recordings."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from handwire.errors import HandwireError, about, require
from handwire.frame import Frame, check_size, checked_intrinsics, in_millimetres
from handwire.sources.address import Address
from handwire.sources.base import WAIT_S, Arrival, FileSource, LiveSource, until_stalled
from handwire.sources.registration import Lens, Registration
from handwire_kernels.arrays import U16

START_S = 5.0
FILE_STALL_S = 30.0
TO_BGR = {
    "rgb8": cv2.COLOR_RGB2BGR,
    "rgba8": cv2.COLOR_RGBA2BGR,
    "bgra8": cv2.COLOR_BGRA2BGR,
    "yuyv": cv2.COLOR_YUV2BGR_YUYV,
    "uyvy": cv2.COLOR_YUV2BGR_UYVY,
    "y8": cv2.COLOR_GRAY2BGR,
}


def sdk() -> Any:
    try:
        import pyrealsense2
    except ModuleNotFoundError as error:
        raise HandwireError("RealSense needs the extra: pip install '.[realsense]'") from error
    except ImportError as error:
        raise HandwireError(f"{error}: apt install libusb-1.0-0") from error
    return pyrealsense2


class RealSenseCamera(LiveSource):
    clock = "camera"

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._rs = sdk()
        self.context: Any = None  # made at the first try, since that fails where there is no USB

    @cached_property
    def likely_frame(self) -> Frame:
        images = self.address.images
        return Frame.blank(color=images != "depth", depth=images != "color")

    def arrivals(self) -> Generator[Arrival | None, None, None]:
        rs, config = self._rs, self._rs.config()
        with _sdk_errors():
            self.context = self.context or rs.context()
            device = self._find()  # with no camera, `start` would block for 15 s
            config.enable_device(device.get_info(rs.camera_info.serial_number))
            reader = _Reader(rs, device, config, self.address, is_live=True)
            pipeline = rs.pipeline(self.context)
            require(
                config.can_resolve(rs.pipeline_wrapper(pipeline)),
                "it has no such size and rate; `rs-enumerate-devices` lists its modes",
            )
            pipeline.start(config)
            try:
                due: list[Any] = []

                def wait() -> Arrival | None:
                    if not due:
                        has_come, frameset = pipeline.try_wait_for_frames(round(WAIT_S * 1000))
                        if has_come:
                            due.extend(reader.pair(frameset))
                        else:
                            self._find()  # notices at once that it was unplugged
                    return partial(reader.frame, due.pop(0)) if due else None

                yield from until_stalled(wait, START_S)
            finally:
                with suppress(RuntimeError):
                    pipeline.stop()

    def _find(self) -> Any:
        serial = self._rs.camera_info.serial_number
        for device in self.context.query_devices():
            if device.supports(serial) and self.address.target in ("", device.get_info(serial)):
                return device
        raise HandwireError("no such camera is plugged in; `handwire doctor` lists them")


class RealSenseFile(FileSource):
    def __init__(self, address: Address) -> None:
        self._address, self.label = address, address.label

    def read(self) -> Generator[Frame, None, None]:
        with about(self.label), _sdk_errors():
            rs = sdk()
            pipeline, config = rs.pipeline(), rs.config()
            config.enable_device_from_file(str(Path(self._address.target).absolute()), False)
            device = config.resolve(rs.pipeline_wrapper(pipeline)).get_device()
            reader = _Reader(rs, device, config, self._address, is_live=False)
            # Any other order of these calls loses the first frames now and then.
            playback = config.resolve(rs.pipeline_wrapper(pipeline)).get_device().as_playback()
            playback.set_real_time(False)
            playback.pause()
            pipeline.start(config)
            playback.resume()
            try:
                origin_s = None
                for index, frameset in enumerate(_played(rs, pipeline, playback, reader)):
                    frame = reader.frame(frameset)
                    origin_s = frame.time_s if origin_s is None else origin_s
                    yield replace(frame, index=index, time_s=frame.time_s - origin_s)
            finally:
                pipeline.stop()


def _played(rs: Any, pipeline: Any, playback: Any, reader: "_Reader") -> Iterator[Any]:
    waited_s = 0.0
    while True:
        had_stopped = playback.current_status() == rs.playback_status.stopped
        has_come, frameset = pipeline.try_wait_for_frames(round(WAIT_S * 1000))
        if has_come:
            waited_s = 0.0
            yield from reader.pair(frameset)
        elif had_stopped:
            yield from reader.release()
            return
        else:
            waited_s += WAIT_S
            require(waited_s < FILE_STALL_S, "the recording is damaged: playback has stuck")


class _Reader:
    """Chooses a device's streams, and turns its framesets into frames."""

    def __init__(self, rs: Any, device: Any, config: Any, address: Address, is_live: bool) -> None:
        modes = {
            (profile.stream_type().name, _size_of(profile))
            for sensor in device.sensors
            for profile in sensor.profiles
            if profile.is_video_stream_profile()
        }
        both, offered = ("depth", "color"), {kind for kind, _ in modes}
        wanted = {None: [each for each in both if each in offered], "both": both}
        self._kinds = list(wanted.get(address.images) or filter(None, [address.images]))
        # The two sensors have sizes of their own, so one that lacks the size keeps its usual one.
        sized = [kind for kind in self._kinds if (kind, address.size) in modes] or self._kinds
        for kind in self._kinds or both:
            require(kind in offered, f"it has no {kind} stream")
            # Zero leaves a choice to the SDK. A camera's other formats are raw or unaligned.
            layout = {"depth": rs.format.z16, "color": rs.format.rgb8 if is_live else rs.format.any}
            size = address.size if address.size and kind in sized else (0, 0)
            fps = round(address.fps or 0)
            config.enable_stream(getattr(rs.stream, kind), *size, layout[kind], fps)
        self._registration: Registration | None = None
        self._held: Any = None
        self._given = -1.0

    def pair(self, frameset: Any) -> list[Any]:
        """Pair each depth image, once, with the colour image that is nearest in time.

        Where the sensors are not in step, the SDK repeats each image with its next partner.
        """
        if len(self._kinds) == 1:
            return [frameset]
        stamp = frameset.get_depth_frame().timestamp
        if self._held and self._held.get_depth_frame().timestamp == stamp:
            self._held = min(self._held, frameset, key=_skew_ms)
            return self.release()
        due = self.release()
        if stamp != self._given:
            self._held = frameset
            if _skew_ms(frameset) <= 500 / max(frameset.get_color_frame().profile.fps(), 1):
                due += self.release()
        return due

    def release(self) -> list[Any]:
        held, self._held = self._held, None
        if held:
            self._given = held.get_depth_frame().timestamp
        return [held] if held else []

    def frame(self, frameset: Any) -> Frame:
        """Copy the pixels into a frame. A view would pin one of the SDK's few buffers."""
        with _sdk_errors():
            images = {kind: getattr(frameset, f"get_{kind}_frame")() for kind in self._kinds}
            for image in images.values():
                check_size(image.width, image.height)
            first = images[self._kinds[0]]
            bgr = _as_bgr(images["color"]) if "color" in images else None
            depth_mm = _as_depth_mm(images["depth"]) if "depth" in images else None
            camera = _lens(first).intrinsics
            if bgr is not None and depth_mm is not None:
                # The SDK's own `align` cuts depth to colour's view, and holds the GIL.
                self._registration = aligned = self._registration or _registration(**images)
                bgr, depth_mm = aligned.color(bgr), aligned.depth(depth_mm)
                camera = aligned.intrinsics
            return Frame(bgr, depth_mm, camera, time_s=first.timestamp / 1000)


def _size_of(profile: Any) -> tuple[int, int]:
    video = profile.as_video_stream_profile()
    return video.width(), video.height()


def _lens(image: Any) -> Lens:
    lens = image.profile.as_video_stream_profile().intrinsics
    intrinsics = checked_intrinsics((lens.fx, lens.fy, lens.ppx, lens.ppy))
    return Lens((image.width, image.height), intrinsics, tuple(lens.coeffs))


def _registration(depth: Any, color: Any) -> Registration:
    between = depth.profile.get_extrinsics_to(color.profile)
    rotation = np.reshape(between.rotation, (3, 3)).T  # the SDK lists it by columns
    return Registration(_lens(depth), _lens(color), rotation, 1000 * np.array(between.translation))


def _as_depth_mm(image: Any) -> U16:
    return in_millimetres(np.asarray(image.get_data()), round(1000 * image.get_units(), 6))


def _skew_ms(frameset: Any) -> float:
    return float(abs(frameset.get_depth_frame().timestamp - frameset.get_color_frame().timestamp))


def _as_bgr(image: Any) -> Any:
    layout = image.profile.format().name
    pixels = np.asarray(image.get_data()).view(np.uint8).reshape(image.height, image.width, -1)
    require(layout in ("bgr8", *TO_BGR), f"its colour format, {layout}, is not supported")
    return pixels.copy() if layout == "bgr8" else cv2.cvtColor(pixels, TO_BGR[layout])


@contextmanager
def _sdk_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise HandwireError(f"the RealSense SDK says: {error}") from error
