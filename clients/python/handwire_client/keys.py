"""CURVE keys, in ZeroMQ's certificate files."""

from os import PathLike

import zmq
from zmq.auth.certs import load_certificate
from zmq.utils import z85

KEY_CHARACTERS = 40


class Keys:
    """A client's own secret file, and the public file of the service that it trusts."""

    def __init__(self, secret: str | PathLike[str], service: str | PathLike[str]) -> None:
        self._public, self._secret = read_secret_file(secret)
        self._service = read_key_file(service)[0]

    def apply(self, socket: zmq.Socket[bytes]) -> None:
        socket.curve_publickey, socket.curve_secretkey = self._public, self._secret
        socket.curve_serverkey = self._service


def read_key_file(path: str | PathLike[str]) -> tuple[bytes, bytes | None]:
    """Return the public key, and the secret one if the file holds it."""
    problem = OSError(f"{path}: missing, or not a key file; `handwire keygen` makes them")
    try:
        public, secret = load_certificate(path)
    except (ValueError, IndexError, OSError) as error:
        raise problem from error
    for key in filter(None, (public, secret)):
        if len(key) != KEY_CHARACTERS or not set(key) <= set(z85.Z85CHARS):
            raise problem
    return public, secret


def read_secret_file(path: str | PathLike[str]) -> tuple[bytes, bytes]:
    public, secret = read_key_file(path)
    if not secret:
        raise OSError(f"{path} holds no secret key: give the .key_secret file")
    return public, secret
