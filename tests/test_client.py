import asyncio
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handwire import Tracker, open_source
from handwire_client import Client, Message, Pusher, ServiceError
from handwire_client.feed import Feed
from helpers import ROOT, eventually

ALL = ["--every-frame", "--wait-for", 1, "--speed", 0]
DARK = np.zeros((36, 64, 3), np.uint8)


def test_results_are_typed_and_match_the_tracker(serve, endpoint):
    serve("generated-both:4", "--publish-frames", *ALL)
    with Client(endpoint, masks=True, frames=True) as client:
        results = list(client)
    with Tracker(backend="cpu") as tracker:
        for result, frame in zip(results, open_source("generated-both:4").frames(), strict=True):
            expected = tracker.process(frame)
            assert np.array_equal(result.mask, expected.mask)
            assert np.array_equal(result.color, frame.color)
            assert result.right.joints == pytest.approx(expected.hands[1].joints, abs=1e-5)
            assert result.left.palm.normal == pytest.approx(expected.hands[0].palm.normal, abs=1e-5)
            assert (result.left.outline.shape[1], result.missed, result.restarted) == (2, 0, False)


def test_async_follows_chosen_streams_of_two_services(serve, endpoint):
    serve("generated:3", "generated:5", *ALL)
    serve("generated-depth:2", *ALL, bind=f"{endpoint}2")

    async def collect():
        with Client(endpoint, f"{endpoint}2", streams=["generated", "generated-depth"]) as client:
            return [(result.endpoint, result.stream) async for result in client]

    found = sorted(asyncio.run(collect()))
    assert found == [(endpoint, "generated")] * 3 + [(f"{endpoint}2", "generated-depth")] * 2


def test_a_failed_source_raises_after_its_results_and_missing_images_warn(serve, endpoint, dataset):
    (dataset / "frames/2.png").write_text("junk")
    serve(dataset / "frames", *ALL)
    with Client(endpoint, frames=True) as client:
        with pytest.warns(UserWarning, match="--publish-frames"):
            assert [client.receive().color for _ in range(2)] == [None, None]
        with pytest.raises(ServiceError, match=r"2\.png"):
            list(client)


def test_no_hands_no_camera_no_service_and_a_restart_are_told_apart(serve, endpoint):
    with Client(endpoint, timeout_s=30) as client:
        with pytest.raises(TimeoutError, match="no service"):
            client.receive(0.05)
        for run, ending in enumerate((signal.SIGKILL, signal.SIGTERM, signal.SIGTERM)):
            service = serve("push:cam")
            eventually(lambda: client.states().get("cam") in ("starting", "absent"))
            with Pusher("cam", endpoint) as pusher:
                pusher.push(DARK)
            result = client.receive()
            assert (result.hands, result.restarted) == ([], run > 0)
            if not run:
                eventually(lambda: client.states() == {"cam": "stalled"})
                with pytest.raises(TimeoutError, match="cam is stalled"):
                    client.receive(0.05)
            service.send_signal(ending)
            eventually(lambda: client.states() == {})
            service.wait()


def test_latest_is_fresh_after_a_pause_longer_than_any_queue(serve, endpoint, control):
    serve("push:cam", "--publish-frames")
    with Client(endpoint, latest=True, frames=True) as client, Pusher("cam", endpoint) as pusher:
        eventually(client.states)
        pusher.push(DARK)
        client.receive(30)
        for _ in range(1500):
            pusher.push(DARK)
            time.sleep(0.0005)
        time.sleep(0.3)
        pusher.push(DARK)
        eventually(lambda: sum(map(control.streams()["cam"].get, ("frames", "dropped"))) == 1502)
        time.sleep(0.3)
        result = client.receive(30)
        assert (result.frame, result.missed) == (1501, 1500)
        with pytest.raises(TimeoutError):
            client.receive(0.05)


@given(st.lists(st.tuples(st.sampled_from("ab"), st.booleans(), st.booleans()), max_size=30))
def test_whatever_is_lost_a_mask_belongs_to_its_result(frames):
    feed, bundles, whole = Feed(["hands", "masks"]), [], []
    for index, (stream, has_result, has_mask) in enumerate(frames):
        for kind in ["hands"] * has_result + ["masks"] * has_mask:
            bundles += feed.take(Message(kind, {"stream": stream, "frame": index}))
        whole += [index] * (has_result and has_mask)
    assert [(each.frame, each.bodies["masks"]["frame"]) for each in bundles] == [
        (i, i) for i in whole
    ]


def test_the_client_installs_and_runs_alone(tmp_path):
    install = [
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        tmp_path,
    ]
    subprocess.run([sys.executable, "-m", *install, ROOT / "clients/python"], check=True)
    script = (
        "import sys; before = set(sys.modules); import handwire_client as c; c.Client().close()\n"
        "names = {name.partition('.')[0] for name in set(sys.modules) - before}\n"
        "print(c.__file__, *(n for n in names - sys.stdlib_module_names if 'cython' not in n))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    home, *names = printed.split()
    assert home.startswith(str(tmp_path))
    assert {n for n in names if n[0] != "_"} == {"handwire_client", "msgpack", "numpy", "zmq"}
