import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from handwire_client import Subscriber, decode_mask, default_endpoint, protocol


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
