"""Claims an endpoint safely. ZeroMQ alone takes over a live socket and deletes regular files."""

import fcntl
import os
import re
import socket as sockets
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import zmq

from handwire.errors import HandwireError, about, require
from handwire_client.endpoints import TCP

LOOPBACK = re.compile(r"127(\.[0-9]{1,3}){3}|localhost")
BACKLOG = 1024


@contextmanager
def bound(socket: zmq.Socket[bytes], endpoint: str) -> Iterator[None]:
    """Bind a socket for the block. To bind beyond loopback it must be a CURVE server already."""
    with ExitStack() as claim:
        with about(endpoint):
            if endpoint.startswith("ipc://"):
                path = Path(endpoint.removeprefix("ipc://"))
                socket.setsockopt(zmq.USE_FD, claim.enter_context(_private_listener(path)))
            else:
                _check_port(endpoint, is_encrypted=bool(socket.curve_server))
            try:
                socket.bind(endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:"))
            except zmq.ZMQError as error:
                raise HandwireError(zmq.strerror(error.errno or 0)) from error
        yield


def _check_port(endpoint: str, is_encrypted: bool) -> None:
    tcp = TCP.fullmatch(endpoint)
    if not tcp or not 0 < int(tcp["port"]) < 1 << 16:
        raise HandwireError("an endpoint is ipc://PATH or tcp://HOST:PORT")
    require(
        is_encrypted or LOOPBACK.fullmatch(tcp["host"]),
        "without keys the stream stays on this machine: "
        "give --key and --allow (see `handwire keygen`)",
    )


@contextmanager
def _private_listener(path: Path) -> Iterator[int]:
    """Return a listening descriptor for ZeroMQ. Nobody can connect before its mode is set."""
    require(not str(path).startswith(("@", "*")), "give a file path, which can be kept private")
    require(
        len(os.fsencode(path)) <= zmq.IPC_PATH_MAX_LEN,
        f"a socket's path is limited to {zmq.IPC_PATH_MAX_LEN} bytes",
    )
    require(
        not os.path.lexists(path) or stat.S_ISSOCK(path.lstat().st_mode),
        "that path holds something other than a socket",
    )
    with ExitStack() as cleanup:
        lock = os.open(f"{path}.lock", os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
        cleanup.callback(os.close, lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise HandwireError("another handwire service is using it") from error
        listener = cleanup.enter_context(sockets.socket(sockets.AF_UNIX))
        listener.setblocking(False)
        require(listener.connect_ex(str(path)), "another program is listening there")
        path.unlink(missing_ok=True)
        listener.bind(str(path))
        cleanup.callback(path.unlink, missing_ok=True)
        path.chmod(0o600)
        listener.listen(BACKLOG)
        yield listener.detach()
