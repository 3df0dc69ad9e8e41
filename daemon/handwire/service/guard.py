"""CURVE: encrypts a socket, and admits only listed clients."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import zmq

from handwire.errors import require
from handwire_client.keys import read_key_file, read_secret_file

DOMAIN = "handwire"


class _AllowList(frozenset[bytes]):
    def callback(self, domain: str, key: bytes) -> bool:
        return key in self


@contextmanager
def guarded(socket: zmq.Socket[bytes], secret: Path, allowed: Sequence[Path]) -> Iterator[None]:
    """Enter before the socket binds, and leave after it closes: alone, CURVE admits anyone.

    The socket needs a context of its own. `allowed` holds key files, or folders of them.
    """
    from zmq.auth.thread import ThreadAuthenticator

    files = [
        file
        for path in allowed
        for file in (sorted(path.glob("*.key")) if path.is_dir() else [path])
    ]
    require(files, f"no .key file in {', '.join(map(str, allowed))}")
    clients = _AllowList(read_key_file(file)[0] for file in files)
    socket.curve_publickey, socket.curve_secretkey = read_secret_file(secret)
    socket.curve_server, socket.zap_domain = True, DOMAIN.encode()
    authenticator = ThreadAuthenticator(socket.context)
    authenticator.configure_curve_callback(DOMAIN, clients)
    authenticator.start()
    try:
        yield
    finally:
        authenticator.stop()
