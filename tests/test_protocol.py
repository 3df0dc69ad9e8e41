import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from handwire import Frame
from handwire.viewer.bridge import as_json, result_message
from handwire_client import Result, Subscriber, decode_mask, default_endpoint, protocol
from handwire_client.endpoints import control_endpoint, push_endpoint
from helpers import ROOT, TESTS

GOLDEN = json.loads((ROOT / "docs/golden.json").read_text())
SPEC = (ROOT / "docs/protocol.md").read_text()


def golden_body(name):
    return protocol.decode(
        [GOLDEN[name]["topic"].encode(), bytes.fromhex(GOLDEN[name]["msgpack"])]
    )[1]


def keys_in(value):
    """But for the names of streams."""
    if isinstance(value, list):
        return set().union(*map(keys_in, value))
    if not isinstance(value, dict):
        return set()
    inner = [list(each.values()) if key == "streams" else each for key, each in value.items()]
    return set(value) | keys_in(inner)


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2), elements=st.integers(0, 2)))
def test_masks_survive_the_wire(mask):
    kind, body = protocol.decode(protocol.encode(protocol.MASKS, "a/b", protocol.encode_mask(mask)))
    assert (kind, body["stream"]) == (protocol.MASKS, "a/b")
    assert np.array_equal(decode_mask(body), mask)


def test_the_default_endpoint_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    assert default_endpoint() == f"ipc://{tmp_path}/handwire/hands.sock"
    assert (tmp_path / "handwire").stat().st_mode & 0o777 == 0o700
    (tmp_path / "handwire").chmod(0o755)
    with pytest.raises(PermissionError, match="private"):
        default_endpoint()


def test_receive_times_out(endpoint):
    with Subscriber(endpoint) as subscriber, pytest.raises(TimeoutError):
        subscriber.receive(0.01)


@given(arrays(np.uint16, array_shapes(min_dims=2, max_dims=2)), st.booleans(), st.text(max_size=9))
def test_frames_survive_the_wire(depth_mm, has_color, stream):
    color = np.dstack([depth_mm.astype(np.uint8)] * 3)[::-1] if has_color else None
    sent = Frame(color, depth_mm, (50, 50, 0.5, 0.5), 3, 0.25)
    kind, body = protocol.decode(protocol.encode(protocol.FRAMES, stream, sent.to_body()))
    got = Frame.from_body(body)
    assert (kind, body["stream"], got.intrinsics) == (protocol.FRAMES, stream, sent.intrinsics)
    assert np.array_equal(got.depth_mm, depth_mm)
    assert np.array_equal(got.color, color)


def test_different_endpoints_share_no_socket():
    long = "ipc:///" + "x" * 104
    endpoints = [
        "ipc:///a",
        "ipc:///b",
        "tcp://127.0.0.1:7",
        "tcp://127.0.0.2:7",
        long + "1",
        long + "2",
    ]
    derived = [*map(control_endpoint, endpoints), *(push_endpoint(each, "a") for each in endpoints)]
    assert len(set(derived)) == 12
    assert all(each.startswith("ipc://") and len(each) <= 113 for each in derived)
    assert control_endpoint("tcp://*:7") == control_endpoint("tcp://localhost:7")


def test_the_python_client_reads_the_golden_messages():
    for name, golden in GOLDEN.items():
        assert json.loads(as_json(golden_body(name))) == golden["body"]
        parts = protocol.encode(
            golden["topic"].split("/")[0], golden["body"]["stream"], golden_body(name)
        )
        assert [parts[0].decode(), parts[1].hex()] == [golden["topic"], golden["msgpack"]]
    assert decode_mask(golden_body("masks")).tolist() == GOLDEN["masks"]["pixels"]
    color, depth_mm = protocol.decode_images(golden_body("frames"))
    assert [color.tolist(), depth_mm.tolist()] == [
        GOLDEN["frames"][key] for key in ("color", "depth_mm")
    ]
    right = GOLDEN["hands"]["body"]["hands"][1]
    assert Result.from_body(golden_body("hands")).right.joints.tolist() == right["joints"]


@pytest.mark.needs("node")
def test_the_javascript_client_reads_them_too():
    message = as_json(
        result_message({kind: golden_body(kind) for kind in ("hands", "masks", "frames")})
    )
    command, environment = (
        ["node", "--test", TESTS / "golden.test.mjs"],
        {"RESULT_MESSAGE": message},
    )
    subprocess.run(command, env=os.environ | environment, check=True)


def test_the_service_sends_the_golden_keys_and_the_spec_names_them(serve, endpoint):
    serve("generated-both:2", "--publish-frames", "--every-frame", "--wait-for", 1)
    with Subscriber(endpoint, masks=True, frames=True, heartbeats=True) as subscriber:
        sent = keys_in([body for _, body in subscriber]) | {"p50", "p90", "p99"}
    assert sent >= keys_in([each["body"] for each in GOLDEN.values()])
    assert {key for key in sent if f"`{key}`" not in SPEC} == set()


def test_the_specs_bare_subscriber_works(serve, endpoint):
    [program] = re.findall(r"```python\n(import[^`]*zmq[^`]*)```", SPEC)
    assert "handwire" not in program
    serve("generated:2", "--every-frame", "--wait-for", 1)
    printed = subprocess.check_output([sys.executable, "-c", program, endpoint], text=True)
    lines = [line.split() for line in printed.splitlines()]
    assert [line[:2] for line in lines[::2]] == [["0", "left"], ["1", "left"]]
    assert all(5000 < int(line[-1]) < 40_000 for line in lines[1::2])
