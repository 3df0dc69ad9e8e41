"""The viewer's web server, on loopback."""

import asyncio
import socket
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import TypeAdapter, ValidationError

from handwire.errors import HandwireError, about, one_line
from handwire.viewer.bridge import Bridge, as_json
from handwire.viewer.calibration import Calibration, Stroke
from handwire.viewer.gate import Gate
from handwire_client import Keys, ServiceError, Subscriber
from handwire_client.feed import Feed

WEB_FOLDER = Path(__file__).with_name("web")
TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
MAX_BROWSERS = 32
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
STROKES = TypeAdapter(list[Stroke])


class Viewer:
    """It listens once it is made, and serves from a thread that ends with the program."""

    def __init__(
        self, endpoint: str | None, keys: Keys | None, port: int = 0, guests: Sequence[str] = ()
    ) -> None:
        with Subscriber(endpoint, keys=keys) as subscriber:  # a bad endpoint fails here
            self._endpoint, self._keys = subscriber.endpoint, keys
        with about(f"port {port}"):
            self._listener = socket.create_server(("127.0.0.1", port))
        self.gate = Gate(self._listener.getsockname()[1], guests)
        self._calibration = Calibration(self._endpoint, keys)
        self._calibrating, self._browsers = threading.Lock(), 0
        self._files = {path.name: path for path in WEB_FOLDER.iterdir() if path.suffix in TYPES}
        self.thread = threading.Thread(target=self._run, name="handwire viewer", daemon=True)
        self.thread.start()

    def _run(self) -> None:
        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            self.gate.check_host(request)
            return await handler(request)

        app = web.Application(middlewares=[guard])
        app.router.add_get("/feed", self._feed)
        app.router.add_post("/calibration/{step:freeze|learn|apply|save}", self._calibrate)
        app.router.add_get("/{name:[^/]*}", self._file)
        web.run_app(app, sock=self._listener, handle_signals=False, print=None, access_log=None)

    async def _file(self, request: web.Request) -> web.Response:
        """These hold no secret, so they need no token."""
        if not (path := self._files.get(request.match_info["name"] or "index.html")):
            raise web.HTTPNotFound
        origin = request.headers.get("Origin", "")
        sharing = {"Access-Control-Allow-Origin": origin} if origin in self.gate.guests else {}
        return web.Response(
            text=path.read_text("utf-8"), content_type=TYPES[path.suffix], headers=HEADERS | sharing
        )

    async def _feed(self, request: web.Request) -> web.WebSocketResponse:
        self.gate.admit(request, with_guests=True)
        if self._browsers >= MAX_BROWSERS:
            raise web.HTTPServiceUnavailable(text=f"{MAX_BROWSERS} pages are open already")
        streams = request.query.getall("stream", [])
        masks, frames = "masks" in request.query, "frames" in request.query
        browser = web.WebSocketResponse(max_msg_size=1024, compress=False, heartbeat=30)
        # Its own subscription: with no page open, the service may idle and send no images.
        subscriber = Subscriber(
            self._endpoint,
            masks=masks,
            frames=frames,
            heartbeats=True,
            streams=streams,
            keys=self._keys,
        )
        self._browsers += 1
        try:
            await browser.prepare(request)
            await Bridge(browser, subscriber, Feed(subscriber.kinds)).run()
        finally:
            self._browsers -= 1
            subscriber.close()
        return browser

    async def _calibrate(self, request: web.Request) -> web.Response:
        self.gate.admit(request, with_guests=False)
        body, calibration = await request.read(), self._calibration
        steps: dict[str, Callable[[], Any]] = {
            "freeze": lambda: calibration.freeze(request.query.get("stream", "")),
            "learn": lambda: calibration.learn(STROKES.validate_json(body)),
            "apply": calibration.apply,
            "save": calibration.model,
        }
        try:
            answer = await asyncio.to_thread(self._alone, steps[request.match_info["step"]])
        except ValidationError as error:
            raise web.HTTPBadRequest(text="these are not strokes") from error
        except (HandwireError, ServiceError, OSError, EOFError) as error:
            raise web.HTTPConflict(text=one_line(error)) from error
        if isinstance(answer, bytes):
            return web.Response(body=answer, headers=HEADERS)
        return web.json_response(answer, dumps=as_json, headers=HEADERS)

    def _alone(self, step: Callable[[], Any]) -> Any:
        if not self._calibrating.acquire(blocking=False):
            raise HandwireError("another step of calibration is still running")
        try:
            return step()
        finally:
            self._calibrating.release()
