"""RTSP and HTTP. No error may quote the URL, which FFmpeg's own do."""

import re
import ssl
from collections.abc import Generator
from contextlib import suppress

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from handwire.clock import steady_unix_s
from handwire.errors import HandwireError
from handwire.frame import Frame
from handwire.sources.address import Address
from handwire.sources.base import STALL_S, Arrival, LiveSource, SourceStalledError
from handwire.sources.video import DECODER_OPTIONS, Converter, VideoFile, video_track

OPEN_S = 5.0
MAX_HELD_PACKETS = 300  # a camera that never sends another key frame is decoded as it comes
MAX_DRIFT_S = 1.0  # between the stream's clock and ours
FILE_URL = re.compile(r"(?i)https?://[^?#]*\.(mp4|m4v|mov|mkv|webm|avi)([?#].*)?")
OPTIONS = {
    "protocol_whitelist": "rtsp,rtsps,rtp,tcp,tls,http,https,httpproxy,crypto",  # no local file
    "rtsp_transport": "tcp",  # UDP loses packets, and smears frames
    "allowed_media_types": "video",
    "tls_verify": "1",
}
LIVE_OPTIONS = {"analyzeduration": "1", "fpsprobesize": "0"}  # the default studies 5 s first


def open_url(address: Address) -> "RemoteFile | NetworkStream":
    if FILE_URL.fullmatch(address.target):
        with suppress(HandwireError), _connect(address, {}) as container:
            if container.duration:
                return RemoteFile(address)
    return NetworkStream(address)


def _connect(address: Address, options: dict[str, str]) -> InputContainer:
    authorities = ssl.get_default_verify_paths().cafile
    trust = {"ca_file": authorities} if authorities else {}
    try:
        return av.open(
            address.target,
            options=DECODER_OPTIONS,
            container_options=OPTIONS | trust | options,
            timeout=(OPEN_S, STALL_S),
            metadata_errors="replace",
        )
    except av.ExitError:
        raise SourceStalledError(f"no answer in {OPEN_S:g} s") from None
    except av.FFmpegError as error:
        raise HandwireError(error.strerror) from None


class RemoteFile(VideoFile):
    def __init__(self, address: Address) -> None:
        self._address, self._label = address, address.label
        self._take_sample(address.label)

    def _open(self) -> InputContainer:
        return _connect(self._address, {})


class NetworkStream(LiveSource):
    def arrivals(self) -> Generator[Arrival | None, None, None]:
        with _connect(self.address, LIVE_OPTIONS) as container:
            track = video_track(container)
            # Motion JPEG has no timestamps: FFmpeg makes them up.
            decoder = _LazyDecoder(track, has_clock="jpeg" not in container.format.name)
            try:
                for packet in container.demux(track):
                    if packet.size:
                        yield decoder.hold(packet)
            except av.ExitError:
                yield None  # announces the stall now, since hanging up waits for the server
                raise SourceStalledError from None
            except av.FFmpegError as error:
                raise HandwireError(error.strerror) from None
        raise HandwireError("the stream has ended")


class _LazyDecoder:
    """Holds the packets since the last key frame, so that a frame nobody wants costs nothing."""

    def __init__(self, track: VideoStream, has_clock: bool) -> None:
        self._codec, self._has_clock = track.codec_context, has_clock
        self._converter = Converter()
        self._held: list[av.Packet[VideoStream]] = []
        self._origin_s = 0.0  # Unix time at the stream's time zero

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
        stream_s = decoded[0].time if self._has_clock and decoded[0].pts is not None else None
        time_s = steady_unix_s()
        if stream_s is not None:
            if abs(self._origin_s + stream_s - time_s) > MAX_DRIFT_S:
                self._origin_s = time_s - stream_s
            time_s = self._origin_s + stream_s
        return Frame(self._converter.upright_bgr(decoded[0]), time_s=time_s)
