"""Who is connected to the publisher, and what they subscribe to."""

import zmq
from zmq.utils.monitor import recv_monitor_message

from handwire.service.guard import Refusals

MAX_NOTICES = 1000  # at a time, so that a subscriber that reconnects in a loop holds nothing up


class Audience:
    """`update` needs the publisher's lock; any thread may call `wants`."""

    def __init__(self, xpub: zmq.Socket[bytes]) -> None:
        self._xpub = xpub
        xpub.setsockopt(zmq.XPUB_VERBOSE, 1)  # report each subscriber, not each new prefix
        events = zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED | Refusals.EVENTS
        self.monitor, self._refusals = xpub.get_monitor_socket(events), Refusals("the stream")
        self._connections: set[int] = set()  # file descriptors
        self.subscribers: set[int] = set()
        self.has_newcomer = False
        self._prefixes: tuple[bytes, ...] = ()

    def wants(self, topic: bytes) -> bool:
        return topic.startswith(self._prefixes)

    def update(self) -> None:
        self._follow_connections()
        for _ in range(MAX_NOTICES):
            if not _has_input(self._xpub):
                return
            notice = self._xpub.recv(copy=False)
            flag, prefix = notice.bytes[:1], notice.bytes[1:]
            if flag == b"\1":
                self._prefixes = tuple({prefix, *self._prefixes})
                self._follow_connections()
                self.subscribers |= self._connections & {notice.get(zmq.SRCFD)}
                self.has_newcomer = True
            elif flag == b"\0":  # sent when the prefix's last subscriber leaves
                self._prefixes = tuple(set(self._prefixes) - {prefix})

    def _follow_connections(self) -> None:
        while _has_input(self.monitor):
            event = recv_monitor_message(self.monitor)
            if event["event"] == zmq.EVENT_ACCEPTED:
                self._connections.add(int(event["value"]))
            elif event["event"] & Refusals.EVENTS:
                self._refusals.note(event, has_keys=bool(self._xpub.curve_server))
            else:
                self._connections.discard(int(event["value"]))
                self.subscribers.discard(int(event["value"]))


def _has_input(socket: zmq.Socket[bytes]) -> bool:
    return bool(int(socket.events) & zmq.POLLIN)
