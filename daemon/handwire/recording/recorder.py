"""An ordinary subscriber that writes what it hears."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from handwire.errors import HandwireError, about, require
from handwire.recording.images import pack_images
from handwire.recording.writer import RecordingWriter
from handwire.support.clock import steady_unix_s
from handwire.support.files import check_writable
from handwire_client import Message, Subscriber, protocol
from handwire_client.feed import Feed, GapCounter

log = logging.getLogger(__name__)

FLUSH_S = 0.25
LOGGED_GAPS = 20
MAX_EARLY_MESSAGES = 200


@dataclass(frozen=True)
class Recording:
    path: Path
    frames: bool = False
    jpeg_quality: int | None = None
    overwrite: bool = False

    @property
    def topics(self) -> list[str]:
        """The per-frame topics that it holds."""
        topics = protocol.FRAME_TOPICS.items()
        return [kind for kind, topic in topics if self.frames or not topic.has_images]


class Tally:
    """Counts the frames of each stream that were recorded whole, and those that were not."""

    def __init__(self, kinds: Sequence[str]) -> None:
        self._kinds, self._feed, self._counter = kinds, Feed(kinds), GapCounter()
        self.whole: Counter[str] = Counter()
        self.missing: Counter[str] = Counter()
        self.gaps = 0

    def count(self, message: Message) -> None:
        for bundle in self._feed.take(message):
            if not bundle.bodies.keys() >= set(self._kinds):
                continue
            name, frame, gap = bundle.stream, bundle.frame, self._counter.before(bundle)
            self.whole[name] += 1
            if gap.restarted:
                self._note_gap("the service restarted", name)
            elif gap.missed:
                self.missing[name] += gap.missed
                self._note_gap(f"frames {frame - gap.missed} to {frame - 1} are missing", name)

    def _note_gap(self, what: str, stream: str) -> None:
        self.gaps += 1
        if self.gaps <= LOGGED_GAPS:
            log.warning("gap in %s: %s", stream, what)


def record(recording: Recording, subscriber: Subscriber, should_stop: Callable[[], bool]) -> Tally:
    """Record until the service stops or `should_stop`. With no service, no file is made."""
    path, tally = recording.path, Tally(subscriber.kinds)
    messages = _heard(subscriber, should_stop)
    early = _until_heartbeat(messages, recording.frames)
    require(early, f"nothing came from {subscriber.endpoint}, so {path} was not written")
    with about(path):
        writer = RecordingWriter(path, has_frames=recording.frames, overwrite=recording.overwrite)
    flushed_s = 0.0
    try:
        for heard in chain(early, messages):
            if heard:
                (kind, body), unix_s = heard
                _check_service(heard[0], recording.frames)  # it may have been restarted
                tally.count(heard[0])
                if kind == protocol.FRAMES:
                    body = pack_images(body, recording.jpeg_quality)
                writer.write(kind, body, unix_s)
            if time.monotonic() - flushed_s >= FLUSH_S:
                writer.flush()
                flushed_s = time.monotonic()
        writer.close()
    except HandwireError:
        writer.close()
        raise
    except OSError as error:
        with suppress(OSError):
            writer.close(is_sound=False)
        raise HandwireError(f"{path}: {error.strerror}; what was written still replays") from error
    return tally


def check_target(recording: Recording) -> None:
    check_writable(recording.path)
    require(
        recording.overwrite or not recording.path.exists(),
        f"{recording.path} exists: give another name, or --overwrite",
    )


Heard = tuple[Message, float]


def _heard(subscriber: Subscriber, should_stop: Callable[[], bool]) -> Iterator[Heard | None]:
    """Yield each message with the time at which it came, and None after a silence."""
    deadline_s = float("inf")
    while time.monotonic() < deadline_s:
        if should_stop():  # what is queued already still belongs in the file
            deadline_s = min(deadline_s, time.monotonic() + FLUSH_S)
        try:
            message = subscriber.receive(0 if should_stop() else FLUSH_S / 2)
        except TimeoutError:
            if should_stop():
                return
            yield None
            continue
        yield message, steady_unix_s()
        if message.kind == protocol.STATUS and message.body["state"] == "stopped":
            if error := message.body["error"]:
                log.warning("the service failed: %s", error)
            return


def _until_heartbeat(messages: Iterator[Heard | None], needs_frames: bool) -> list[Heard]:
    early = []
    for heard in filter(None, messages):
        early.append(heard)
        _check_service(heard[0], needs_frames)
        if heard[0].kind == protocol.HEARTBEAT or len(early) == MAX_EARLY_MESSAGES:
            break
    return early


def _check_service(message: Message, needs_frames: bool) -> None:
    if needs_frames and message.kind == protocol.HEARTBEAT:
        require(
            message.body["publishes_frames"],
            "the service keeps its images to itself: start it with --publish-frames",
        )
