"""Publishes a recording as a service publishes live streams."""

import math
import threading
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from handwire.errors import HandwireError, about, one_line, require
from handwire.recording.images import unpack_images
from handwire.recording.reader import Entry, bookmark_before, has_frames, read_recording
from handwire.service.events import EventSender
from handwire.service.producer import Shared
from handwire.service.vitals import Busy, Rate
from handwire.support.clock import USUAL_PERIOD_S, Pace, Timeline
from handwire_client import protocol
from handwire_client.events import Event

NO_MODEL = "a replay runs no model: serve the recording as a SOURCE"
# Of a stream, until the recording's first heartbeat.
UNDESCRIBED: dict[str, Any] = {
    "state": "running",
    **dict.fromkeys(("error", "latency_ms", "width", "height", "intrinsics", "backend")),
    **dict.fromkeys(("dropped", "errors", "source_fps", "rotate"), 0),
    **dict.fromkeys(("idle", "mirrored"), False),
    **{"source": "path", "models": {}, "joint_names": [], "bones": []},
}


@dataclass(frozen=True)
class Excerpt:
    start_s: float = 0.0
    end_s: float = math.inf
    loop: bool = False


class _Played:
    """One stream. Its times only rise, and its frame numbers go on from lap to lap."""

    def __init__(self, events: EventSender) -> None:
        self.events = events
        self.pending: list[Event] = []  # they go out just before their frame's result
        self.rate, self.report = Rate(), UNDESCRIBED
        self.ending: dict[str, Any] = {}
        self._timeline, self._is_new_lap = Timeline(), False
        self._frame_shift, self._last_frame = 0, -1
        self._times_s: dict[float, float] = {}  # the last result's, as recorded and as played

    def begin_lap(self) -> None:
        self.end_events()
        self._is_new_lap = self._last_frame >= 0
        self._timeline.cut()

    def end_events(self) -> None:
        self.pending = []
        self.events.close()

    def shifted(self, kind: str, body: dict[str, Any]) -> dict[str, Any]:
        if kind == protocol.HANDS:
            if self._is_new_lap:
                self._frame_shift = self._last_frame + 1 - body["frame"]
            self._last_frame, self._is_new_lap = body["frame"] + self._frame_shift, False
            self._times_s, self.ending = {body["time"]: self._timeline.place(body["time"])}, {}
            self.rate.tick()
            self.events.send(self.pending, self._last_frame, self._times_s[body["time"]])
            self.pending = []
        time_s = self._times_s.get(body["time"], body["time"])
        return body | {"frame": body["frame"] + self._frame_shift, "time": time_s}


class Replay:
    def __init__(self, shared: Shared, path: Path, excerpt: Excerpt) -> None:
        require(0 <= excerpt.start_s < excerpt.end_s, "--start must come before --end")
        self._shared, self._path, self._excerpt = shared, path, excerpt
        self.publishes_frames = has_frames(path) and shared.settings.publish_frames
        self._streams: dict[str, _Played] = {}
        # It saves reading up to --start: from the index, or else from the first lap on.
        self._lap_start = bookmark_before(path, excerpt.start_s) if excerpt.start_s else None
        self._errors: list[Exception] = []
        self._stop, self._busy = threading.Event(), Busy()
        self._thread = threading.Thread(target=self._run, name="handwire replay", daemon=True)
        with closing(read_recording(path, protocol.topic(protocol.HEARTBEAT))) as heartbeats:
            for heartbeat in heartbeats:
                self._describe(heartbeat.body)
                if heartbeat.time_s:  # by now the streams have started, and know themselves
                    break

    def is_ready(self) -> bool:
        return True

    def begin(self) -> None:
        self._thread.start()

    def is_done(self) -> bool:
        return not self._thread.is_alive()

    def errors(self) -> list[Exception]:
        return self._errors

    def longest_wait(self) -> tuple[float, str]:
        return self._busy.duration_s(), f"reading {self._path}"

    def reports(self) -> dict[str, dict[str, Any]]:
        waiting = {} if self._shared.start.is_set() else {"state": "waiting"}
        return {
            name: each.report
            | each.ending
            | waiting
            | {"frames": each.rate.count, "fps": each.rate.per_s(), "events": each.events.sent}
            for name, each in self._streams.copy().items()
        }

    def swap_model(self, path: Path, stream: str | None) -> None:
        raise HandwireError(NO_MODEL)

    def restore_model(self, kind: str | None, stream: str | None) -> None:
        raise HandwireError(NO_MODEL)

    def reload(self) -> None:
        raise HandwireError("a replay has no settings to reload")

    def stop(self, timeout_s: float) -> None:
        self._stop.set()
        if self._thread.ident:
            self._thread.join(timeout_s)

    def _run(self) -> None:
        try:
            self._play_lap()
            while self._excerpt.loop and not self._stop.is_set():
                self._stop.wait(USUAL_PERIOD_S / (self._shared.settings.speed or math.inf))
                self._play_lap()
        except Exception as error:
            self._errors.append(error)
        error_text = one_line(self._errors[0]) if self._errors else None
        for name, report in self.reports().items():
            self._streams[name].end_events()
            if not self._streams[name].ending:
                ending = {key: report[key] for key in ("frames", "dropped")}
                ending |= {"state": "failed" if error_text else "ended", "error": error_text}
                ending["finished"] = not self._stop.is_set()
                self._shared.publisher.send(protocol.STATUS, name, ending)

    def _play_lap(self) -> None:
        pace, has_begun, last_s = Pace(self._shared.settings.speed, self._stop), False, 0.0
        for stream in self._streams.values():
            stream.begin_lap()
        for entry in self._busy.around_each(read_recording(self._path, start=self._lap_start)):
            # A frame's mask and images follow its result, so only a result starts or ends a lap.
            if entry.kind == protocol.HANDS:
                has_begun, last_s = entry.time_s >= self._excerpt.start_s, entry.time_s
                if entry.time_s > self._excerpt.end_s:
                    break
            if self._stop.is_set():
                return
            if has_begun:
                self._lap_start = self._lap_start or entry.bookmark
                pace.wait_until(entry.time_s)
            if has_begun or entry.kind not in protocol.FRAME_TOPICS:
                self._play(entry, is_audible=has_begun or not self._excerpt.start_s)
        problem = f"no results from {self._excerpt.start_s:g} s on; the last is at {last_s:.1f} s"
        require(has_begun, f"{self._path}: {problem}")

    def _play(self, entry: Entry, is_audible: bool) -> None:
        publisher, kind = self._shared.publisher, entry.kind
        topic = protocol.FRAME_TOPICS.get(kind)
        if topic and topic.has_images and not self.publishes_frames:
            return
        body = entry.body
        if kind == protocol.HEARTBEAT:
            self._describe(body)
        elif name := body["stream"]:
            stream = self._stream(name)
            if kind == protocol.STATUS:
                self._play_status(stream, body, is_audible)
            elif kind == protocol.EVENTS:
                stream.pending += [Event.from_body(each) for each in body["events"]] * is_audible
            elif kind != protocol.FRAMES:
                publisher.send(kind, name, stream.shifted(kind, body))
            elif publisher.wants(kind, name):
                with about(self._path):
                    publisher.send(kind, name, unpack_images(stream.shifted(kind, body)))

    def _stream(self, name: str) -> _Played:
        if name not in self._streams:
            self._streams[name] = _Played(EventSender(self._shared.publisher, name))
        return self._streams[name]

    def _play_status(self, stream: _Played, body: dict[str, Any], is_audible: bool) -> None:
        if body["state"] != "running":
            stream.end_events()
        publisher, news = self._shared.publisher, {key: body[key] for key in ("state", "error")}
        if body["state"] not in protocol.FINAL_STATES:
            stream.report = stream.report | news
            if is_audible:
                publisher.send(protocol.STATUS, body["stream"], body)
        elif body.get("finished") and not self._excerpt.loop:
            stream.ending = news
            publisher.send(protocol.STATUS, body["stream"], body | {"frames": stream.rate.count})

    def _describe(self, heartbeat: dict[str, Any]) -> None:
        for name, report in heartbeat["streams"].items():
            is_lost = report["state"] in ("absent", "stalled")
            state = {} if is_lost else {"state": "running", "error": None}
            stream = self._stream(name)
            if report["state"] != "starting":
                stream.report = UNDESCRIBED | report | state
