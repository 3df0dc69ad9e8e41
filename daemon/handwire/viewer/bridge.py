"""Passes a service's frames to one browser, which asks for each: it can never fall behind."""

import asyncio
import base64
import json
import time
from contextlib import suppress
from typing import Any

import cv2
from aiohttp import WSMsgType, web

from handwire.exports.drawing import shaded
from handwire_client import Subscriber, protocol
from handwire_client.events import Event, EventReader
from handwire_client.feed import Feed
from handwire_kernels.arrays import Array

MAX_WIDTH = 1280
JPEG_QUALITY = 85
MAX_EVENTS = 10_000  # that wait for a browser


def as_json(message: dict[str, Any]) -> str:
    return json.dumps(message, default=lambda data: base64.b64encode(data).decode())


def result_message(bodies: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Join one frame's messages into one, so that an overlay always goes with its own picture."""
    message = {"type": "result", **bodies[protocol.HANDS], "mask": bodies.get(protocol.MASKS)}
    if images := bodies.get(protocol.FRAMES):
        color, depth_mm = protocol.decode_images(images)
        message["color"] = None if color is None else as_jpeg(color)
        message["depth"] = None if depth_mm is None else as_jpeg(shaded(depth_mm))
    return message


def as_jpeg(image: Array) -> bytes:
    if (scale := MAX_WIDTH / image.shape[1]) < 1:
        image = cv2.resize(image, (MAX_WIDTH, max(round(image.shape[0] * scale), 1)))
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


class Bridge:
    def __init__(self, browser: web.WebSocketResponse, subscriber: Subscriber, feed: Feed) -> None:
        self._browser, self._subscriber, self._feed = browser, subscriber, feed
        self._newest: dict[str, tuple[dict[str, dict[str, Any]], float]] = {}
        self._has_frame, self._has_news = asyncio.Event(), asyncio.Event()
        self._is_asked = asyncio.Event()
        self._reader, self._events = EventReader(), asyncio.Queue[Event]()
        self._heard_s = time.monotonic()
        self._endings: dict[str, dict[str, Any]] = {}  # by stream; the service's own is under ""

    async def run(self) -> None:
        """Until the browser leaves."""
        tasks = [asyncio.create_task(part) for part in self._parts()]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        except ConnectionError:
            pass
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _parts(self) -> list[Any]:
        senders = [self._send_results(), self._send_status(), self._send_events()]
        return [self._listen(), self._await_requests(), *senders]

    async def _listen(self) -> None:
        loop, descriptor = asyncio.get_running_loop(), self._subscriber.socket.fileno()
        is_stirred = asyncio.Event()
        loop.add_reader(descriptor, is_stirred.set)
        try:
            while True:
                is_stirred.clear()
                # ZeroMQ's descriptor signals only after the socket has been found empty.
                if self._subscriber.socket.poll(0):
                    self._take(self._subscriber.receive())
                    await asyncio.sleep(0)
                else:
                    await is_stirred.wait()
        finally:
            loop.remove_reader(descriptor)

    def _take(self, message: protocol.Message) -> None:
        self._heard_s = time.monotonic()
        for bundle in self._feed.take(message):
            self._newest[bundle.stream] = bundle.bodies, time.time()
            self._has_frame.set()
        self._queue(self._reader.take(*message))
        self._note_endings(message)
        if message.kind == protocol.HEARTBEAT or self._feed.is_stopped:
            self._has_news.set()

    def _queue(self, events: list[Event]) -> None:
        if self._events.qsize() > MAX_EVENTS:  # the page reconnects, and learns of the gap
            raise ConnectionError
        for event in events:
            self._events.put_nowait(event)

    async def _send_events(self) -> None:
        while event := await self._events.get():
            await self._browser.send_str(as_json({"type": "event", "event": event.to_body()}))

    def _note_endings(self, message: protocol.Message) -> None:
        kind, body = message
        if kind == protocol.HEARTBEAT:
            self._endings = {
                name: {"state": each["state"], "error": each["error"]}
                for name, each in body["streams"].items()
                if each["state"] in protocol.FINAL_STATES
            }
        elif kind == protocol.STATUS and (body.get("finished") or not body["stream"]):
            self._endings[body["stream"]] = {"state": body["state"], "error": body["error"]}

    async def _await_requests(self) -> None:
        async for message in self._browser:
            if message.type == WSMsgType.TEXT:
                self._is_asked.set()

    async def _send_results(self) -> None:
        while True:
            await self._is_asked.wait()
            await self._has_frame.wait()
            self._is_asked.clear()
            bodies, received_s = self._newest.pop(next(iter(self._newest)))
            if not self._newest:
                self._has_frame.clear()
            message = await asyncio.to_thread(result_message, bodies)
            await self._browser.send_str(as_json(message | {"received": received_s}))

    async def _send_status(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(2 * protocol.HEARTBEAT_S):
                    await self._has_news.wait()
            self._has_news.clear()
            is_gone = self._feed.is_stopped or time.monotonic() - self._heard_s > protocol.GONE_S
            self._queue(self._reader.close() if is_gone else [])
            service = None if is_gone else self._feed.heartbeat
            endings = self._endings if self._feed.is_stopped else None
            status: dict[str, Any] = {
                "type": "status",
                "service": service,
                "endings": endings,
                "refusal": None,
            }
            try:
                self._subscriber.admission.check()
            except PermissionError as error:
                status["refusal"] = str(error)
            await self._browser.send_str(as_json(status))
