"""The live bridge, through a client that follows Foxglove's WebSocket protocol."""

import asyncio
import base64
import struct

import aiohttp
import foxglove
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from handwire.exports.foxglove import TOPICS

PROTOCOL = "foxglove.sdk.v1"


@pytest.fixture
def address(start, endpoint):
    viewer = start("view", "--connect", endpoint, "--foxglove")
    return viewer.stdout.readline().split()[-1]


async def greeted(session, address, **options):
    """Return the socket, the server's first message, and the channels by their topic."""
    socket = await session.ws_connect(address, protocols=[PROTOCOL], **options)
    assert socket.protocol == PROTOCOL
    info, offer = await socket.receive_json(), await socket.receive_json()
    assert offer["op"] == "advertise"
    return socket, info, {channel["topic"]: channel for channel in offer["channels"]}


def decoder_of(channel):
    files = descriptor_pb2.FileDescriptorSet.FromString(base64.b64decode(channel["schema"])).file
    return message_factory.GetMessages(files, descriptor_pool.DescriptorPool())[
        channel["schemaName"]
    ].FromString


def test_it_greets_as_foxgloves_own_server_does_and_admits_nobody_else(address):
    context = foxglove.Context()
    scene = TOPICS["/hands/scene"].get_schema()
    channel = foxglove.Channel(
        "/hands/scene", schema=scene, message_encoding="protobuf", context=context
    )
    server = foxglove.start_server(host="127.0.0.1", port=0, context=context)

    async def check():
        async with aiohttp.ClientSession() as session:
            _, info, ours = await greeted(session, address, origin="https://app.foxglove.dev")
            _, their_info, theirs = await greeted(session, f"ws://127.0.0.1:{server.port}")
            assert info.keys() <= their_info.keys() and info["op"] == their_info["op"]
            assert ours["/hands/scene"] | {"id": channel.id()} == theirs["/hands/scene"]
            for refused, origin in [(address, "https://other.example"), (address[:-1], None)]:
                with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                    await greeted(session, refused, origin=origin)

    try:
        asyncio.run(check())
    finally:
        server.stop()


def test_it_sends_what_is_subscribed_to_and_follows_a_restart(address, serve):
    async def check():
        async with aiohttp.ClientSession() as session:
            socket, _, channels = await greeted(session, address)
            wanted = {7: channels["/hands/scene"], 8: channels["/camera/image"]}
            decoders = {id: decoder_of(channel) for id, channel in wanted.items()}

            async def receive():
                packet = await socket.receive_bytes(timeout=90)
                opcode, id, time_ns = struct.unpack_from("<BIQ", packet)
                assert opcode == 1
                return id, time_ns, decoders[id](packet[13:])

            await socket.send_str("[junk")
            subscriptions = [{"id": id, "channelId": each["id"]} for id, each in wanted.items()]
            await socket.send_json({"op": "subscribe", "subscriptions": subscriptions})
            service = serve("generated:", "--publish-frames", "--speed", 0.3)
            while (image := await receive())[0] != 8:
                pass
            assert image[2].data.startswith(b"\xff\xd8")
            id, time_ns, update = await receive()
            assert (id, time_ns > image[1]) == (7, True)
            assert {len(hand.spheres) for hand in update.entities} == {21}

            await socket.send_json({"op": "unsubscribe", "subscriptionIds": [7]})
            service.terminate()
            service.wait()
            with pytest.raises(TimeoutError):
                while await socket.receive_bytes(timeout=0.5):
                    pass
            serve("generated-depth:", "--publish-frames", "--speed", 0.3)
            later = [await receive() for _ in range(3)]
            assert all(id == 8 and stamp_ns > time_ns for id, stamp_ns, _ in later)

    asyncio.run(check())
