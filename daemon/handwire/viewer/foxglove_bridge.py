"""Serves one stream to Foxglove, in its WebSocket protocol.

The SDK's own server admits anyone who can reach it, so this one sits behind the viewer's gate.
"""

import asyncio
import json
import struct
from contextlib import suppress
from dataclasses import replace
from typing import Any

from aiohttp import WSMsgType

from handwire.exports import foxglove, scene
from handwire.exports.results import with_bones
from handwire.frame import Frame
from handwire.result import Result
from handwire.viewer.bridge import Bridge, as_json
from handwire_client import protocol

PROTOCOLS = ("foxglove.sdk.v1", "foxglove.websocket.v1")
ORIGINS = ("https://app.foxglove.dev", "file://")  # the web app and the desktop app
MESSAGE_DATA = 1
IMAGE_TOPICS = {"/camera/image", "/camera/depth"}
CHANNELS = dict(enumerate(foxglove.TOPICS, start=1))


class FoxgloveBridge(Bridge):
    """It follows the first stream that it hears. A slow reader gets the newest frame."""

    def _parts(self) -> list[Any]:
        self._subscriptions: dict[str, int] = {}  # Foxglove's number for each topic that it wants
        return [self._listen(), self._await_requests(), self._send_results()]

    async def _await_requests(self) -> None:
        async for message in self._browser:
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                request = json.loads(message.data) if message.type == WSMsgType.TEXT else {}
                for each in request.get("subscriptions", ()):
                    self._subscriptions[CHANNELS[each["channelId"]]] = int(each["id"]) % (1 << 32)
                ended = request.get("subscriptionIds", ())
                self._subscriptions = {
                    t: id for t, id in self._subscriptions.items() if id not in ended
                }

    async def _send_results(self) -> None:
        greeting = {"op": "serverInfo", "name": "handwire", "capabilities": []}
        await self._browser.send_json(greeting)
        await self._browser.send_str(as_json({"op": "advertise", "channels": _channels()}))
        stamps, stream = scene.Stamps(), None
        while await self._has_frame.wait():
            self._has_frame.clear()
            if self._feed.heartbeat and stream not in self._feed.heartbeat["streams"]:
                stream = None  # the service has been started again with other sources
            stream = stream or list(self._newest)[-1]
            bodies, _ = self._newest.pop(stream, ({}, 0))
            if bodies:
                events = [self._events.get_nowait() for _ in range(self._events.qsize())]
                result = with_bones(Result.from_dict(bodies[protocol.HANDS]))
                result = replace(result, events=[each for each in events if each.stream == stream])
                wants_images = IMAGE_TOPICS & self._subscriptions.keys()
                images = bodies.get(protocol.FRAMES) if wants_images else None
                for packet in await asyncio.to_thread(
                    self._packets, result, images, stamps.of(result)
                ):
                    await self._browser.send_bytes(packet)

    def _packets(self, result: Result, images: dict[str, Any] | None, time_ns: int) -> list[bytes]:
        wanted, frame = self._subscriptions.copy(), Frame.from_body(images) if images else None
        return [
            struct.pack("<BIQ", MESSAGE_DATA, wanted[topic], time_ns) + message.encode()
            for topic, message in foxglove.messages(result, frame, time_ns)
            if topic in wanted
        ]


def _channels() -> list[dict[str, Any]]:
    schemas = {id: foxglove.TOPICS[topic].get_schema() for id, topic in CHANNELS.items()}
    return [
        {"id": id, "topic": CHANNELS[id], "encoding": "protobuf", "schemaName": schema.name}
        | {"schemaEncoding": schema.encoding, "schema": schema.data}
        for id, schema in schemas.items()
    ]
