"""One source's capture thread and worker."""

import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import zmq

from handwire.service.audience import Audience
from handwire.service.capture import Playback, capture
from handwire.service.ring import Ring
from handwire.sources.base import Source
from handwire.tracker import Tracker
from handwire_client import protocol

INBOX = "inproc://results"
WAKE = [b""]  # tells the publisher's thread to look at the streams again


@dataclass(frozen=True)
class Stage:
    """What the streams of one service share."""

    context: zmq.Context[Any]
    audience: Audience
    playback: Playback
    make_tracker: Callable[[], Tracker]
    start: threading.Event = field(default_factory=threading.Event)
    stop: threading.Event = field(default_factory=threading.Event)


class Stream:
    def __init__(self, name: str, source: Source, stage: Stage) -> None:
        self.name = name
        self.is_ready = False
        self.backend_note = ""
        self.error: Exception | None = None
        self._source = source
        self._stage = stage
        self._ring = Ring()
        self._processed = 0
        # Daemons, since one that is compiling kernels cannot be interrupted.
        self._threads = [
            threading.Thread(target=target, name=f"handwire{target.__name__} {name}", daemon=True)
            for target in (self._capture, self._work)
        ]
        for thread in self._threads:
            thread.start()

    def join(self, timeout_s: float) -> None:
        for thread in self._threads:
            thread.join(timeout_s / len(self._threads))

    def _ending(self) -> dict[str, Any]:
        return {
            "state": "failed" if self.error else "ended",
            "frames": self._processed,
            "dropped": self._ring.dropped,
            "error": str(self.error) if self.error else None,
        }

    def _capture(self) -> None:
        try:
            with closing(self._source.frames()) as frames:
                self._ring.allocate_like(self._source.sample)
                self._stage.start.wait()
                capture(frames, self._ring, self._stage.playback, self._stage.stop)
        except Exception as error:
            self.error = error
        finally:
            self._ring.close()

    def _work(self) -> None:
        """Owns the tracker, and with it the GPU context, from start to end."""
        with self._stage.context.socket(zmq.PUSH) as outbox:
            outbox.sndhwm = 8
            outbox.connect(INBOX)
            try:
                with self._stage.make_tracker() as tracker:
                    tracker.prepare(self._source.sample)
                    self.backend_note = tracker.backend_note
                    self.is_ready = True
                    outbox.send_multipart(WAKE)
                    self._publish_results(tracker, outbox)
            except Exception as error:
                self.error = error
            self._ring.close()
            outbox.send_multipart(protocol.encode(protocol.STATUS, self.name, self._ending()))

    def _publish_results(self, tracker: Tracker, outbox: zmq.Socket[bytes]) -> None:
        masks_topic = protocol.topic(protocol.MASKS, self.name)
        while (frame := self._ring.take()) and not self._stage.stop.is_set():
            result = tracker.process(frame)
            outbox.send_multipart(protocol.encode(protocol.HANDS, self.name, result.to_dict()))
            if self._stage.audience.wants(masks_topic):
                body = {"frame": result.frame, "time": result.time}
                body |= protocol.encode_mask(result.mask)
                outbox.send_multipart(protocol.encode(protocol.MASKS, self.name, body))
            self._processed += 1
