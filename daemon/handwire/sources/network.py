"""RTSP and HTTP. No error may quote the URL, which FFmpeg's own do."""

import math
import re
import ssl
import warnings
from collections.abc import Generator, Iterator
from contextlib import suppress

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from handwire.errors import HandwireError
from handwire.frame import Frame
from handwire.sources.address import Address
from handwire.sources.base import STALL_S, Arrival, LiveSource, SourceStalledError
from handwire.sources.pictures import Converter
from handwire.sources.video import DECODER_OPTIONS, VideoFile, video_track
from handwire.support.clock import MAX_JITTER_S, Pace, steady_unix_s

OPEN_S = 5.0
MAX_HELD_PACKETS = 300  # a camera that never sends another key frame is decoded as it comes
MAX_DRIFT_S = 1.0  # between the stream's clock and ours
CATCH_UP_S = 1.0  # for the frames that a pause held up to arrive
PLAYLIST_STALL_S = 20.0  # HLS is silent between segments, which last up to 10 s
PLAYLIST_BUFFER_S = 60.0  # a playlist that is further behind than this has begun again
FILE_URL = re.compile(r"(?i)https?://[^?#]*\.(mp4|m4v|mov|mkv|webm|avi|m3u8)([?#].*)?")
OPTIONS = {
    "protocol_whitelist": "rtsp,rtsps,rtp,tcp,tls,http,https,httpproxy,crypto",  # no local file
    "rtsp_transport": "tcp",  # UDP loses packets, and smears frames
    "allowed_media_types": "video",
    "tls_verify": "1",
}
# By default FFmpeg studies 5 s first, and starts a playlist three segments from its end.
LIVE_OPTIONS = {"analyzeduration": "1", "fpsprobesize": "0", "live_start_index": "-2"}
# Each protocol takes only its own options, and a redirect can change the protocol.
warnings.filterwarnings("ignore", category=av.UnusedOptionWarning, module=__name__)


def open_url(address: Address, depth_unit_mm: float | None) -> "RemoteFile | NetworkStream":
    if FILE_URL.fullmatch(address.target):
        with suppress(HandwireError), _connect(address, {}, STALL_S) as container:
            if container.duration:
                return RemoteFile(address, depth_unit_mm)
    return NetworkStream(address)


def _connect(address: Address, options: dict[str, str], stall_s: float) -> InputContainer:
    authorities = ssl.get_default_verify_paths().cafile
    trust = {"ca_file": authorities} if authorities else {}
    try:
        return av.open(
            address.target,
            options=DECODER_OPTIONS,
            container_options=OPTIONS | trust | options,
            timeout=(OPEN_S, stall_s),
        )
    except av.ExitError:
        raise SourceStalledError(f"no answer in {OPEN_S:g} s") from None
    except av.FFmpegError as error:
        raise HandwireError(error.strerror) from None


class RemoteFile(VideoFile):
    def __init__(self, address: Address, depth_unit_mm: float | None) -> None:
        self._address, self.label, self._depth_unit_mm = address, address.label, depth_unit_mm

    def _open(self) -> InputContainer:
        return _connect(self._address, {}, PLAYLIST_STALL_S)


class NetworkStream(LiveSource):
    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._is_playlist = False  # HLS, which comes in segments of some seconds
        self._played_s = -math.inf  # the playlist's time of the last packet

    def arrivals(self) -> Generator[Arrival | None, None, None]:
        with self._open() as container:
            track = video_track(container)
            # Motion JPEG has no timestamps: FFmpeg makes them up.
            decoder = _LazyDecoder(track, has_clock="jpeg" not in container.format.name)
            packets = (packet for packet in container.demux(track) if packet.size)
            try:
                if not self._is_playlist:
                    yield from map(decoder.hold, packets)
                elif not container.duration or self._played_s == -math.inf:  # else it has finished
                    yield from self._play(packets, decoder)
            except av.ExitError:
                yield None  # announces the stall now, since hanging up waits for the server
                raise SourceStalledError("no frames are coming") from None
            except av.FFmpegError as error:
                raise HandwireError(error.strerror) from None
        raise HandwireError("the stream has ended")

    def _open(self) -> InputContainer:
        if not self._is_playlist:
            container = _connect(self.address, LIVE_OPTIONS, STALL_S)
            if container.format.name != "hls":
                return container
            container.close()  # its timeout cannot be changed
            self._is_playlist = True
        return _connect(self.address, LIVE_OPTIONS, PLAYLIST_STALL_S)

    def _play(
        self, packets: Iterator["av.Packet[VideoStream]"], decoder: "_LazyDecoder"
    ) -> Iterator[Arrival | None]:
        """Give a playlist's frames at their own pace, but none that an earlier connection gave."""
        pace, is_repeating = Pace(1), True
        for packet in packets:
            arrival = decoder.hold(packet)
            if packet.dts is not None:
                time_s = float(packet.dts * packet.time_base)
                is_repeating = is_repeating and 0 <= self._played_s - time_s < PLAYLIST_BUFFER_S
                if not is_repeating:
                    self._played_s = time_s
                    pace.wait_until(time_s)
            elif self._played_s == -math.inf:
                is_repeating = False
            yield None if is_repeating else arrival


class StreamClock:
    """Maps a stream's own timestamps to Unix time.

    Frames that a pause held up keep the times at which they were taken. Only a clock that stays
    behind ours, or runs ahead of it, is set again.
    """

    def __init__(self) -> None:
        self._origin_s = math.nan  # Unix time at the stream's time zero
        self._last_stamp_s = math.inf
        self._late_since_s = math.inf

    def unix_s(self, stamp_s: float, now_s: float) -> float:
        lateness_s = now_s - self._origin_s - stamp_s
        is_late = lateness_s > MAX_DRIFT_S
        self._late_since_s = min(self._late_since_s, now_s) if is_late else math.inf
        has_jumped_back = stamp_s < self._last_stamp_s - MAX_JITTER_S
        if has_jumped_back or now_s - self._late_since_s > CATCH_UP_S:
            self._origin_s, self._late_since_s = now_s - stamp_s, math.inf
        elif lateness_s < -MAX_DRIFT_S:
            self._origin_s += lateness_s + MAX_DRIFT_S
        self._last_stamp_s = stamp_s
        return self._origin_s + stamp_s


class _LazyDecoder:
    """Holds the packets since the last key frame, so that a frame nobody wants costs nothing."""

    def __init__(self, track: VideoStream, has_clock: bool) -> None:
        self._codec, self._clock = track.codec_context, StreamClock() if has_clock else None
        self._converter = Converter(float(track.sample_aspect_ratio or 1))
        self._held: list[av.Packet[VideoStream]] = []

    def hold(self, packet: "av.Packet[VideoStream]") -> Arrival:
        if packet.is_keyframe and self._held:
            self._held.clear()
            self._codec.flush_buffers()
        elif len(self._held) >= MAX_HELD_PACKETS:
            self._newest()
        self._held.append(packet)
        return self._newest

    def _newest(self) -> Frame | None:
        decoded: list[av.VideoFrame] = []
        for packet in self._held:
            with suppress(av.FFmpegError):  # a damaged packet spoils frames up to the next key
                decoded = self._codec.decode(packet)[-1:] or decoded
        self._held.clear()
        if not decoded:
            return None
        time_s = steady_unix_s()
        if self._clock and (stamp_s := decoded[0].time) is not None:
            time_s = self._clock.unix_s(stamp_s, time_s)
        return Frame(self._converter.bgr(decoded[0]), time_s=time_s)
