"""Who is connected to the publisher, and what they subscribe to."""

import zmq
from zmq.utils.monitor import recv_monitor_message


class Audience:
    """`update` belongs to the publisher's thread; any thread may call `wants`."""

    def __init__(self, xpub: zmq.Socket[bytes]) -> None:
        self._xpub = xpub
        xpub.setsockopt(zmq.XPUB_VERBOSE, 1)  # report each subscriber, not each new prefix
        self.monitor = xpub.get_monitor_socket(zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED)
        self.connections: set[int] = set()  # file descriptors
        self.subscribers: set[int] = set()
        self._prefixes: frozenset[bytes] = frozenset()

    def wants(self, topic: bytes) -> bool:
        return any(map(topic.startswith, self._prefixes))

    def update(self) -> None:
        self._follow_connections()
        while self._xpub.poll(0):
            notice = self._xpub.recv(copy=False)
            flag, prefix = notice.bytes[:1], notice.bytes[1:]
            if flag == b"\1":
                self._prefixes |= {prefix}
                self._follow_connections()
                self.subscribers |= self.connections & {notice.get(zmq.SRCFD)}
            elif flag == b"\0":  # sent when the prefix's last subscriber leaves
                self._prefixes -= {prefix}

    def _follow_connections(self) -> None:
        while self.monitor.poll(0):
            event = recv_monitor_message(self.monitor)
            if event["event"] == zmq.EVENT_ACCEPTED:
                self.connections.add(int(event["value"]))
            else:
                self.connections.discard(int(event["value"]))
                self.subscribers.discard(int(event["value"]))
