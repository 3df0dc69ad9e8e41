"""The viewer's web server, on loopback."""

import asyncio
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import TypeAdapter, ValidationError

from handwire.errors import HandwireError, about, one_line
from handwire.viewer.bridge import Bridge, as_json
from handwire.viewer.calibration import Calibration
from handwire.viewer.gate import Gate
from handwire.viewer.learning import Stroke, learn
from handwire.viewer.teaching import Teaching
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
MAX_MODEL_BYTES = 64 << 20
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
        self._teaching = Teaching(self._endpoint, keys, self._calibration)
        self._learning, self._browsers = asyncio.Lock(), 0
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
        app.router.add_get("/foxglove", self._foxglove)
        app.router.add_get("/admission", self._admission)
        app.router.add_post("/calibration/{step:freeze|apply|restore|teach}", self._calibrate)
        app.router.add_post("/calibration/learn", self._learn)
        app.router.add_get("/{name:[^/]*}", self._file)
        web.run_app(app, sock=self._listener, handle_signals=False, print=None, access_log=None)

    async def _file(self, request: web.Request) -> web.Response:
        """These hold no secret, so they need no token."""
        if not (path := self._files.get(request.match_info["name"] or "index.html")):
            raise web.HTTPNotFound
        text, headers = path.read_text("utf-8"), HEADERS | self._sharing(request)
        return web.Response(text=text, content_type=TYPES[path.suffix], headers=headers)

    async def _feed(self, request: web.Request) -> web.WebSocketResponse:
        self._admit_to_feed(request)
        masks, frames = "masks" in request.query, "frames" in request.query
        browser = web.WebSocketResponse(max_msg_size=1024, compress=False, heartbeat=30)
        return await self._bridge(Bridge, request, browser, masks, frames)

    async def _foxglove(self, request: web.Request) -> web.WebSocketResponse:
        if not find_spec("foxglove"):
            raise web.HTTPNotFound
        from handwire.viewer.foxglove_bridge import ORIGINS, PROTOCOLS, FoxgloveBridge

        self._admit_to_feed(request, ORIGINS)
        app = web.WebSocketResponse(max_msg_size=1 << 16, compress=False, protocols=PROTOCOLS)
        return await self._bridge(FoxgloveBridge, request, app, False, True)

    async def _bridge(
        self,
        kind: type[Bridge],
        request: web.Request,
        browser: web.WebSocketResponse,
        masks: bool,
        frames: bool,
    ) -> web.WebSocketResponse:
        streams = request.query.getall("stream", [])
        # Its own subscription: with no page open, the service may idle and send no images.
        subscriber = Subscriber(
            self._endpoint,
            masks=masks,
            frames=frames,
            heartbeats=True,
            events=True,
            streams=streams,
            keys=self._keys,
        )
        self._browsers += 1
        try:
            await browser.prepare(request)
            await kind(browser, subscriber, Feed(subscriber.kinds)).run()
        finally:
            self._browsers -= 1
            subscriber.close()
        return browser

    async def _admission(self, request: web.Request) -> web.Response:
        """A browser cannot see why a WebSocket was refused, so it asks here."""
        try:
            self._admit_to_feed(request)
        except web.HTTPError as refusal:
            refusal.headers.update(HEADERS | self._sharing(request))
            raise
        return web.Response(headers=HEADERS | self._sharing(request))

    def _admit_to_feed(self, request: web.Request, guests: Sequence[str] = ()) -> None:
        self.gate.admit(request, guests=[*self.gate.guests, *guests])
        if self._browsers >= MAX_BROWSERS:
            raise web.HTTPServiceUnavailable(text=f"{MAX_BROWSERS} pages are open already")

    def _sharing(self, request: web.Request) -> dict[str, str]:
        origin = request.headers.get("Origin", "")
        return {"Access-Control-Allow-Origin": origin} if origin in self.gate.guests else {}

    async def _calibrate(self, request: web.Request) -> web.Response:
        self.gate.admit(request)
        body = await request.clone(client_max_size=MAX_MODEL_BYTES).read()
        stream, calibration = request.query.get("stream", ""), self._calibration
        steps: dict[str, Callable[[], dict[str, Any]]] = {
            "freeze": lambda: calibration.freeze(stream),
            "apply": lambda: calibration.apply(stream, body),
            "restore": lambda: calibration.restore(stream),
            "teach": lambda: self._teaching.teach(stream, request.query.get("name", "")),
        }
        try:
            answer = await asyncio.to_thread(steps[request.match_info["step"]])
        except (HandwireError, ServiceError, OSError) as error:
            raise web.HTTPConflict(text=one_line(error)) from error
        return web.json_response(answer, dumps=as_json, headers=HEADERS)

    async def _learn(self, request: web.Request) -> web.StreamResponse:
        """Answer with JSON lines as the work goes on. A page cancels it by hanging up."""
        self.gate.admit(request)
        try:
            strokes = STROKES.validate_json(await request.read())
        except ValidationError as error:
            raise web.HTTPBadRequest(text="these are not strokes") from error
        response = web.StreamResponse(headers=HEADERS | {"Content-Type": "application/jsonl"})

        async def send(news: dict[str, Any]) -> None:
            await response.write(f"{as_json(news)}\n".encode())

        with suppress(ConnectionError):
            await response.prepare(request)
            if self._learning.locked():
                await send({"progress": ("waiting for another page", 0, 0)})
            try:
                frozen = self._calibration.frozen(request.query.get("frozen", ""))
                async with self._learning, aclosing(learn(frozen, strokes)) as reports:
                    async for news in reports:
                        await send(news)
            except HandwireError as error:
                await send({"error": one_line(error)})
        return response
