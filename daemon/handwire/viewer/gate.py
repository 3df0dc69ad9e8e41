"""Who may reach the viewer. Any web site and any user of the machine can reach its port."""

import os
import secrets
from collections.abc import Sequence
from pathlib import Path

from aiohttp import web

HOSTS = ("127.0.0.1", "localhost")
ADVICE = "open the whole address that handwire printed last"


class Gate:
    def __init__(self, port: int, guests: Sequence[str]) -> None:
        """`guests` are the origins of other web apps, which may read but not control."""
        self._hosts = [f"{host}:{port}" for host in HOSTS]
        self._own = [f"http://{host}" for host in self._hosts]
        self.guests = [origin.rstrip("/").lower() for origin in guests]
        self._token = secrets.token_urlsafe(24)
        # A browser's command line is there for all to read, so this one works for its user only.
        self._launch_token = secrets.token_urlsafe(24)
        self.address = f"{self._own[0]}/#{self._token}"
        self.foxglove_address = f"ws://{self._hosts[0]}/foxglove?token={self._token}"
        self.launch_address = f"{self._own[0]}/#{self._launch_token}"

    def check_host(self, request: web.Request) -> None:
        """Refuse other host names. A site can point its name at 127.0.0.1, but not fake Host."""
        if request.headers.get("Host") not in self._hosts:
            raise web.HTTPForbidden(text=f"open this page as {self._own[0]}")

    def admit(self, request: web.Request, *, guests: Sequence[str] = ()) -> None:
        origin = request.headers.get("Origin")
        if origin is not None and origin not in [*self._own, *guests]:
            raise web.HTTPForbidden(text="this origin is not allowed")
        given = request.query.get("token", "").encode(errors="replace")
        is_known = secrets.compare_digest(given, self._token.encode()) or (
            secrets.compare_digest(given, self._launch_token.encode()) and _is_own_user(request)
        )
        if not is_known:
            cause = "is from an earlier start, or mistyped" if given else "is missing"
            raise web.HTTPForbidden(text=f"the token after the # in this address {cause}; {ADVICE}")


def _is_own_user(request: web.Request) -> bool:
    """Tell whether this user owns the connection's other end, by the table in proc_net(5)."""
    ends = [request.get_extra_info(end) for end in ("peername", "sockname")]
    wanted = [f"0100007F:{port:04X}" for _, port in filter(None, ends)]
    rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
    return any(row[1:3] == wanted and row[7] == str(os.getuid()) for row in rows)
