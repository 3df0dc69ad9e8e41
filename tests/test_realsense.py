"""Through the real SDK."""

import numpy as np
import pytest

from handwire import HandwireError, Tracker, open_source
from handwire.synthetic.scene import CAMERA
from handwire_client import Subscriber
from helpers import await_state

rs = pytest.importorskip(
    "pyrealsense2", reason="needs pyrealsense2 and libusb-1.0-0", exc_type=ImportError
)
from cameras.realsense import record_software_device  # noqa: E402 (it imports the SDK)


@pytest.fixture(scope="module")
def pairs(scene):
    return [scene.render(index / 30)[:2] for index in range(40)]  # more than the SDK has buffers


@pytest.fixture(scope="module")
def recording(tmp_path_factory, pairs):
    path = tmp_path_factory.mktemp("realsense") / "two, hands.db3"
    return record_software_device(path, pairs, CAMERA, unit_mm=0.25, gap_s=1 / 30)


def test_every_frame_comes_once_with_its_own_partner(recording, pairs):
    frames = list(open_source(recording).frames())
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(40) / 30, abs=1e-5)
    for frame, (bgr, depth_mm) in zip(frames, pairs, strict=True):
        assert np.array_equal(frame.color, bgr)
        assert np.median(np.abs(frame.depth_mm - depth_mm.astype(int))) <= 1
        assert frame.intrinsics == CAMERA
    with Tracker(backend="cpu") as tracker:
        assert [hand.joints.shape for hand in tracker.process(frames[0]).hands] == [(21, 3)] * 2


def test_depth_alone_is_exact_in_millimetres(recording, pairs):
    frames = list(open_source(f"{recording},depth").frames())
    assert np.array_equal([frame.depth_mm for frame in frames], [depth for _, depth in pairs])
    assert frames[0].color is None
    assert open_source(f"{recording},colour").sample.depth_mm is None


def test_a_real_cameras_bag(data):
    path = data / "realsense/single_depth_color_640x480.bag"
    both, depth = open_source(path).sample, open_source(f"{path},depth").sample
    assert both.size == depth.size == (640, 480)
    assert both.intrinsics[0] > 1.3 * depth.intrinsics[0]  # the colour lens is the narrower
    assert 500 < np.median(both.depth_mm) < 4000


def test_a_camera_is_found_by_serial_and_lost_when_unplugged(recording, pairs):
    camera, other = open_source("realsense:123,640x360,30fps"), open_source("realsense:124")
    camera.context = other.context = rs.context()
    plugged = camera.context.load_device(str(recording))  # it plays in real time, as a camera does
    with pytest.raises(HandwireError, match="realsense:124: no such camera"):
        next(other.frames())
    frames = camera.frames()
    frame = next(frames)
    assert any(np.array_equal(frame.color, bgr) for bgr, _ in pairs)
    assert frame.intrinsics == CAMERA
    camera.context.unload_device(plugged.file_name())
    with pytest.raises(HandwireError, match="no such camera"):
        list(frames)


def test_a_mode_that_the_camera_lacks_is_named(recording):
    camera = open_source("realsense:,depth,848x480")
    camera.context = rs.context()
    plugged = camera.context.load_device(str(recording))
    with pytest.raises(HandwireError, match="no such size and rate"):
        next(camera.frames())
    camera.context.unload_device(plugged.file_name())


def test_an_absent_camera_is_a_state(serve, endpoint):
    serve("realsense:1", "--wait-for", 1)
    with Subscriber(endpoint) as subscriber:
        assert await_state(subscriber, "absent")["stream"] == "realsense-1"


@pytest.mark.parametrize("name", ["junk.bag", "junk.db3"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"junk" * 999)
    with pytest.raises(HandwireError, match=name):
        open_source(tmp_path / name)
