"""Typed results from one or more services."""

import math
import threading
import time
import warnings
from collections import deque
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self, overload

import zmq

from handwire_client import protocol
from handwire_client.events import GAP, Event, EventReader
from handwire_client.feed import Bundle, Feed, GapCounter
from handwire_client.keys import Keys
from handwire_client.results import Result
from handwire_client.subscriber import Subscriber

STEP_S = 0.05  # the longest that one thread holds the sockets
MAX_EVENTS = 100_000  # that wait for a reader
SETTLE_S = 0.05  # of silence, after which a backlog has all arrived


@dataclass
class _Service:
    subscriber: Subscriber
    feed: Feed
    heard_s: float = -math.inf
    gaps: GapCounter = field(default_factory=GapCounter)
    events: EventReader = field(default_factory=EventReader)


class Client:
    """Loop over it with `for` or `async for`.

    The loop ends when the services have played their sources out, and waits through restarts.
    """

    def __init__(
        self,
        *endpoints: str,
        streams: Sequence[str] = (),
        masks: bool = False,
        frames: bool = False,
        latest: bool = False,
        timeout_s: float | None = None,
        keys: Keys | None = None,
    ) -> None:
        streams = [streams] if isinstance(streams, str) else streams
        self._frames, self._latest, self._timeout_s = frames, latest, timeout_s
        self._services: dict[object, _Service] = {}
        self._poller = zmq.Poller()
        for endpoint in endpoints or [None]:
            subscriber = Subscriber(
                endpoint,
                masks=masks,
                frames=frames,
                heartbeats=True,
                events=True,
                streams=streams,
                keys=keys,
            )
            feed = Feed(subscriber.kinds, streams)
            self._services[subscriber.socket] = _Service(subscriber, feed)
            self._poller.register(subscriber.socket, zmq.POLLIN)
        self._ready: deque[tuple[_Service, Bundle]] = deque()
        self._events: deque[Event] = deque()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._swept_s = time.monotonic()
        if latest:
            threading.Thread(target=self._keep_sweeping, daemon=True).start()

    def receive(self, timeout_s: float | None = None) -> Result:
        """Return the next result.

        Raises `TimeoutError` if none comes, `EOFError` at the end, and `ServiceError` if a source
        failed.

        Raises `PermissionError` if a service refuses the keys.
        """
        for wait_s in self._waits(self._timeout_s if timeout_s is None else timeout_s):
            if self._await_result(wait_s):
                break
        return self._next()

    def __iter__(self) -> Iterator[Result]:
        while True:
            try:
                yield self.receive()
            except EOFError:
                return

    async def __aiter__(self) -> AsyncIterator[Result]:
        import asyncio  # slow to import, and only some programs need it

        while True:
            await asyncio.sleep(0)
            try:
                for wait_s in self._waits(self._timeout_s):
                    # A cancelled wait loses nothing: its result stays queued.
                    if await asyncio.to_thread(self._await_result, wait_s):
                        break
            except EOFError:
                return
            yield self._next()

    @overload
    def events(self) -> Iterator[Event]: ...
    @overload
    def events(self, *, with_results: Literal[True]) -> Iterator[Event | Result]: ...

    def events(self, *, with_results: bool = False) -> Iterator[Event | Result]:
        """Yield each event as it comes, even if no frames do, until the sources end."""
        is_over = False
        while not is_over:
            result = None
            try:
                result = self._next() if self._await_result(STEP_S) else None
            except EOFError:
                is_over = True
            except protocol.ServiceError:
                yield from self._take_events()
                raise
            if result and with_results:
                yield result
            yield from result.events if result else self._take_events()

    def _take_events(self, until: Bundle | None = None) -> list[Event]:
        """Take the waiting events, but leave those of later frames that are waiting too."""
        with self._lock:
            has_later = until and any(each.stream == until.stream for _, each in self._ready)
            taken = []
            while self._events:
                first = self._events[0]
                if (
                    until
                    and has_later
                    and first.stream == until.stream
                    and first.frame > until.frame
                ):
                    break
                taken.append(self._events.popleft())
            return taken

    def states(self) -> dict[str, str]:
        """Return each stream's state by name. A service that is gone has no streams."""
        with self._lock:
            while not self._ready and self._read(0):
                pass
            return {
                name: state
                for service in self._services.values()
                if not service.feed.is_stopped
                and (
                    time.monotonic() - service.heard_s < protocol.GONE_S
                    or service.subscriber.socket.poll(0)
                )
                for name, state in service.feed.states.items()
            }

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            for service in self._services.values():
                service.subscriber.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _waits(self, timeout_s: float | None) -> Iterator[float]:
        deadline_s = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
        while True:
            yield min(STEP_S, max(deadline_s - time.monotonic(), 0))
            if time.monotonic() >= deadline_s:
                states = ", ".join(f"{name} is {state}" for name, state in self.states().items())
                raise TimeoutError(f"no result in {timeout_s:g} s: {states or 'no service'}")

    def _await_result(self, wait_s: float) -> bool:
        with self._lock:
            if self._closed.is_set():
                raise EOFError("the client is closed")
            if self._latest:
                self._sweep()
            self._check_presence()
            feeds = [service.feed for service in self._services.values()]
            while not self._ready:
                if all(feed.is_finished for feed in feeds):
                    if errors := [feed.error for feed in feeds if feed.error]:
                        raise protocol.ServiceError(errors[0])
                    raise EOFError("every source has ended")
                if not self._read(wait_s):
                    return False
                wait_s = 0
            return True

    def _check_presence(self) -> None:
        now_s = time.monotonic()
        for service in self._services.values():
            if now_s - service.heard_s > protocol.GONE_S and not service.subscriber.socket.poll(0):
                self._events += service.events.close()
                service.subscriber.admission.check()

    def _read(self, wait_s: float) -> bool:
        readable = self._poller.poll(math.ceil(1000 * wait_s))
        for socket, _ in readable:
            service = self._services[socket]
            service.heard_s = time.monotonic()
            message = service.subscriber.receive()
            self._events += service.events.take(*message)
            if len(self._events) > MAX_EVENTS:
                self._events = deque([Event(GAP, 0, 0.0), *service.events.close()])
            for bundle in service.feed.take(message):
                self._queue(service, bundle)
        return bool(readable)

    def _queue(self, service: _Service, bundle: Bundle) -> None:
        for index, (sender, older) in enumerate(self._ready if self._latest else ()):
            if sender is service and older.stream == bundle.stream:
                self._ready[index] = (service, bundle)
                return
        self._ready.append((service, bundle))

    def _sweep(self) -> None:
        """Read all that has come."""
        now_s = time.monotonic()
        # After the whole process was held up, the backlog is still on its way from the service.
        if now_s - self._swept_s > 10 * STEP_S:
            while time.monotonic() < now_s + 4 * SETTLE_S and self._read(SETTLE_S):
                pass
        deadline_s = time.monotonic() + 10 * STEP_S  # a replay can outrun any reader
        while self._read(0) and time.monotonic() < deadline_s:
            pass
        self._swept_s = time.monotonic()

    def _keep_sweeping(self) -> None:
        """Keep reading, since a ZeroMQ queue that fills up drops its newest messages."""
        while not self._closed.wait(STEP_S):
            with self._lock:
                if not self._closed.is_set():
                    self._sweep()

    def _next(self) -> Result:
        with self._lock:
            service, bundle = self._ready.popleft()
        result = Result.from_body(bundle.bodies[protocol.HANDS])
        result.events = self._take_events(bundle) if self._events else ()
        result.endpoint = service.subscriber.endpoint
        result.missed, result.restarted = service.gaps.before(bundle)
        if mask := bundle.bodies.get(protocol.MASKS):
            result.mask = protocol.decode_mask(mask)
        if images := bundle.bodies.get(protocol.FRAMES):
            result.color, result.depth_mm = protocol.decode_images(images)
        elif self._frames and not (service.feed.heartbeat or {}).get("publishes_frames", True):
            warnings.warn("no images: the service needs --publish-frames", stacklevel=3)
        return result
