"""Real processes and real sockets."""

import os
import signal
import socket
import time

import cv2
import msgpack
import numpy as np
import pytest
import zmq

from handwire import Tracker, open_source
from handwire_client import Subscriber, decode_mask
from helpers import await_log, json_lines, refusal, succeed, write_video

QUICK = ["--estimate", "masks", "--view", "worn"]


@pytest.fixture
def bare_subscriber(endpoint):
    with zmq.Context() as context, context.socket(zmq.SUB) as subscriber:
        subscriber.rcvhwm, subscriber.rcvtimeo, subscriber.linger = 5, 60_000, 0
        subscriber.subscribe(b"hands")
        subscriber.connect(endpoint)
        yield subscriber


@pytest.fixture(scope="module")
def long_video(tmp_path_factory, scene):
    """More frames than ZeroMQ's queue and the kernel's buffers hold."""
    small = cv2.resize(scene.color(0.0)[0], (128, 72))
    return write_video(tmp_path_factory.mktemp("video") / "long.mp4", [small] * 2500)


def test_listen_prints_both_hands_of_every_real_frame(data, start, socket_path):
    environment = {**os.environ, "XDG_RUNTIME_DIR": str(socket_path.parent)}
    listener = start("listen", env=environment)
    clip = data / "kitchen/clips/order_error_p3.mp4"
    service = start("serve", clip, "--every-frame", "--wait-for", 1, "--speed", 0, env=environment)
    results = json_lines(listener.communicate(timeout=100)[0])
    assert (listener.returncode, service.wait(10)) == (0, 0)
    assert [result["frame"] for result in results] == list(range(150))
    for result in results:
        assert [hand["side"] for hand in result["hands"]] == ["left", "right"]


def test_messages_match_the_python_api(start, endpoint, backend_name):
    options = ["--every-frame", "--wait-for", 1, "--backend", backend_name]
    service = start("serve", "generated:3", "--bind", endpoint, *options)
    with Subscriber(endpoint, masks=True) as subscriber:
        messages = list(subscriber)
    assert service.wait(10) == 0
    assert [kind for kind, _ in messages] == ["hands", "masks"] * 3 + ["status"] * 2
    with Tracker(backend=backend_name) as tracker:
        for frame in open_source("generated:3").frames():
            result = tracker.process(frame)
            hands, masks = (body for _, body in messages[2 * frame.index :][:2])
            assert hands == {"version": 1, "stream": "generated", **result.to_dict()}
            assert np.array_equal(decode_mask(masks), result.mask)
    ending = messages[-2].body
    assert (ending["state"], ending["frames"], ending["dropped"]) == ("ended", 3, 0)


def test_every_frame_reaches_a_subscriber_that_stalls(start, endpoint, bare_subscriber, long_video):
    options = ["--every-frame", "--wait-for", 1, "--speed", 0]
    service = start("serve", long_video, *QUICK, "--bind", endpoint, *options)
    for index in range(2500):
        assert msgpack.unpackb(bare_subscriber.recv_multipart()[1])["frame"] == index
        if index in (0, 2400):  # once with the service's queue full, once with it finished
            time.sleep(2)
    assert service.wait(10) == 0


def test_a_stalled_subscriber_does_not_hold_the_service(
    start, endpoint, bare_subscriber, long_video
):
    service = start("serve", long_video, *QUICK, "--bind", endpoint, "--wait-for", 1, "--speed", 0)
    assert service.wait(60) == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("state", ["waiting", "serving", "blocked"])
def test_a_signal_stops_it_cleanly(
    start, endpoint, socket_path, bare_subscriber, long_video, state, number
):
    options = {
        "waiting": ["--wait-for", 2],
        "serving": [],
        "blocked": ["--every-frame", "--speed", 0],
    }
    service = start("serve", long_video, *QUICK, "--bind", endpoint, *options[state])
    await_log(service, "waiting" if state == "waiting" else "serving")
    time.sleep(2 if state == "blocked" else 0.1)
    assert service.poll() is None
    service.send_signal(number)
    assert service.wait(5) == 0
    assert "Traceback" not in service.stderr.read()
    assert not socket_path.exists()


def test_wait_for_counts_subscribers_and_not_subscriptions(start, endpoint):
    service = start("serve", "generated:2", "--bind", endpoint, "--wait-for", 2)
    await_log(service, "waiting")
    with Subscriber(endpoint) as gone, pytest.raises(TimeoutError):
        gone.receive(0.3)
    with Subscriber(endpoint, masks=True) as first:
        with pytest.raises(TimeoutError):
            first.receive(0.7)
        with Subscriber(endpoint) as second:
            assert first.receive(10).body["frame"] == second.receive(10).body["frame"] == 0


def test_a_slow_worker_gets_the_newest_frame_and_unwanted_masks_are_not_made(start, endpoint):
    faults = "Result.mask = None; before_each_frame(lambda frame: time.sleep(0.1))"
    start("serve", "generated:30", "--bind", endpoint, "--wait-for", 1, faults=faults)
    with Subscriber(endpoint) as subscriber:
        *results, ending, _ = (body for _, body in subscriber)
    assert (ending["state"], results[-1]["frame"]) == ("ended", 29)
    assert ending["dropped"] == 30 - len(results) > 0


def test_files_play_at_their_own_rate_as_separate_streams_over_tcp(start):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        endpoint = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    start("serve", "generated:31", "generated:3", "--bind", endpoint, "--wait-for", 1)
    with Subscriber(endpoint) as subscriber:
        arrivals = [(time.monotonic(), body) for kind, body in subscriber if kind == "hands"]
    assert {body["stream"] for _, body in arrivals} == {"generated", "generated-2"}
    assert arrivals[-1][0] - arrivals[0][0] > 0.7


def test_a_bad_frame_in_mid_stream_fails_both_ends(start, endpoint, dataset):
    (dataset / "frames/2.png").write_text("junk")
    listener = start("listen", "--connect", endpoint)
    service = start("serve", dataset / "frames", "--bind", endpoint, "--wait-for", 1)
    printed, complaint = listener.communicate(timeout=60)
    assert len(json_lines(printed)) == 2
    assert "2.png" in complaint
    assert (listener.returncode, service.wait(10)) == (1, 1)


def test_an_endpoint_is_not_taken_over_and_a_stale_one_is_reused(start, endpoint, socket_path):
    first = start("serve", "generated:", "--bind", endpoint)
    await_log(first, "serving")
    assert socket_path.stat().st_mode & 0o777 == 0o600
    assert "another handwire" in refusal("serve", "generated:", "--bind", endpoint)
    with Subscriber(endpoint) as subscriber:
        assert subscriber.receive(10).kind == "hands"
    first.kill()
    first.wait()
    succeed("serve", "generated:1", "--bind", endpoint)


def test_a_file_at_the_sockets_path_is_kept(endpoint, socket_path):
    socket_path.write_text("precious")
    assert "other than a socket" in refusal("serve", "generated:", "--bind", endpoint)
    assert socket_path.read_text() == "precious"


def test_only_local_endpoints_are_bound():
    assert "stays on this machine" in refusal("serve", "generated:", "--bind", "tcp://*:5555")


def test_demo_says_that_it_is_generated(endpoint):
    printed = succeed("demo", "--frames", 20, "--bind", endpoint)
    assert "scene is generated" in printed
    assert "left #1" in printed
    assert "pinch" in printed
