"""Where a service's sockets are. All derive from the endpoint that it publishes on."""

import hashlib
import os
import re
import stat
from pathlib import Path

import zmq

TCP = re.compile(r"tcp://(?P<host>[^/]+):(?P<port>[0-9]{1,5})")
THIS_MACHINE = ("localhost", "*", "0.0.0.0")


def private_folder() -> Path:
    """Return a folder that only this user can enter, and make it if need be."""
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    folder = Path(runtime, "handwire") if runtime else Path(f"/tmp/handwire-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(f"{folder} is not a folder private to this user: remove it")
    return folder


def default_endpoint() -> str:
    return f"ipc://{private_folder()}/hands.sock"


def control_endpoint(endpoint: str, *, has_keys: bool = False) -> str:
    """Return the address for control. Without keys to guard a port, it is a private socket."""
    if has_keys and (tcp := TCP.fullmatch(endpoint)):
        return f"tcp://{tcp['host']}:{int(tcp['port']) + 1}"
    return _companion(endpoint, "control")


def push_endpoint(endpoint: str, name: str) -> str:
    return _companion(endpoint, f"push-{name}")


def _companion(endpoint: str, suffix: str) -> str:
    if tcp := TCP.fullmatch(endpoint):
        host = "127.0.0.1" if tcp["host"] in THIS_MACHINE else tcp["host"]
        path = f"{private_folder()}/{host}-{tcp['port']}.{suffix}"
    elif endpoint.startswith("ipc://"):
        path = f"{Path(endpoint.removeprefix('ipc://')).absolute()}.{suffix}"
    else:
        raise bad_endpoint(endpoint)
    if len(os.fsencode(path)) > zmq.IPC_PATH_MAX_LEN:
        path = f"{private_folder()}/{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}"
    return f"ipc://{path}"


def bad_endpoint(endpoint: str) -> ConnectionError:
    return ConnectionError(f"{endpoint}: an endpoint is ipc://PATH or tcp://HOST:PORT")
