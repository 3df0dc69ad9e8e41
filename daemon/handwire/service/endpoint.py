"""Claims an endpoint safely. ZeroMQ alone takes over a live socket and deletes regular files."""

import fcntl
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import zmq

from handwire.errors import HandwireError, about, require

LOOPBACK = re.compile(r"tcp://(127(\.[0-9]{1,3}){3}|localhost):(?P<port>[0-9]{1,5})")


@contextmanager
def bound(socket: zmq.Socket[bytes], endpoint: str) -> Iterator[None]:
    if not endpoint.startswith("ipc://"):
        with about(endpoint):
            loopback = LOOPBACK.fullmatch(endpoint)
            require(
                loopback and 0 < int(loopback["port"]) < 1 << 16,
                "use ipc://PATH or tcp://127.0.0.1:PORT (the stream is not encrypted, "
                "so it stays on this machine)",
            )
            _bind(socket, endpoint.replace("localhost", "127.0.0.1"))
        yield
        return

    path = Path(endpoint.removeprefix("ipc://"))
    with about(endpoint):
        require(not str(path).startswith(("@", "*")), "give a file path, which can be kept private")
        require(
            len(os.fsencode(path)) <= zmq.IPC_PATH_MAX_LEN,
            f"a socket's path is limited to {zmq.IPC_PATH_MAX_LEN} bytes",
        )
        require(
            not os.path.lexists(path) or stat.S_ISSOCK(path.lstat().st_mode),
            "that path holds something other than a socket",
        )
        lock = os.open(f"{path}.lock", os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
    try:
        with about(endpoint):
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise HandwireError("another handwire service is using it") from error
            umask = os.umask(0o177)
            try:
                _bind(socket, endpoint)
            finally:
                os.umask(umask)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
    finally:
        os.close(lock)


def _bind(socket: zmq.Socket[bytes], endpoint: str) -> None:
    try:
        socket.bind(endpoint)
    except zmq.ZMQError as error:
        raise HandwireError(zmq.strerror(error.errno or 0)) from error
