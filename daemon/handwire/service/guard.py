"""CURVE: encrypts a socket, and admits only listed clients."""

import logging
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import zmq

from handwire.errors import require
from handwire_client.admission import HANDSHAKE_FAILURES
from handwire_client.keys import read_key_file, read_secret_file

log = logging.getLogger(__name__)

DOMAIN = "handwire"
REPEAT_S = 60.0  # a refused client may try again ten times a second


class Refusals:
    """Logs why a socket turns clients away, given the `EVENTS` of its monitor."""

    EVENTS = HANDSHAKE_FAILURES

    def __init__(self, purpose: str) -> None:
        self._purpose = purpose
        self._said_s: dict[str, float] = {}

    def note(self, event: Mapping[str, Any], *, has_keys: bool) -> None:
        now_s = time.monotonic()
        if event["event"] == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
            cause = "its key is not listed"
        elif event["event"] == zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL:
            # A client with no keys may see the mismatch first. One that was refused probes too.
            if not has_keys or any(now_s - said_s < REPEAT_S for said_s in self._said_s.values()):
                return
            cause = "it hung up, as it does if it has no keys"
        elif event["value"] == zmq.PROTOCOL_ERROR_ZMTP_MECHANISM_MISMATCH:
            cause = "it has no keys" if has_keys else "it uses keys, and this service has none"
        elif event["value"] == zmq.PROTOCOL_ERROR_ZMTP_CRYPTOGRAPHIC:
            cause = "its --service-key is not this service's key"
        else:
            return
        if now_s - self._said_s.get(cause, -math.inf) > REPEAT_S:
            self._said_s[cause] = now_s
            log.warning("a client of %s was refused: %s", self._purpose, cause)


class _AllowList(frozenset[bytes]):
    def callback(self, domain: str, key: bytes) -> bool:
        return key in self


@contextmanager
def guarded(socket: zmq.Socket[bytes], secret: Path, allowed: Sequence[Path]) -> Iterator[None]:
    """Admit only the listed keys. Enter before the socket binds, and leave after it closes.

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
