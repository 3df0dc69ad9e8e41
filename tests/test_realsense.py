"""Through the real SDK."""

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from handwire import HandwireError, Tracker, open_source
from handwire.sources.registration import Lens, Registration
from handwire.support.camera import to_camera, to_pixels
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


def test_a_real_camera_keeps_depths_view_and_agrees_with_the_sdks_alignment(data):
    path = data / "realsense/single_depth_color_640x480.bag"
    both, depth, color = (open_source(f"{path}{kind}").sample for kind in ("", ",depth", ",color"))
    assert color.intrinsics[0] > 1.3 * depth.intrinsics[0]  # the colour lens is the narrower
    shares = [np.count_nonzero(f.depth_mm) / f.intrinsics[0] ** 2 for f in (both, depth)]
    assert shares[0] == pytest.approx(shares[1], rel=0.03)

    pipeline, config = rs.pipeline(), rs.config()
    config.enable_device_from_file(str(path))
    pipeline.start(config)
    aligned = rs.align(rs.stream.color).process(pipeline.wait_for_frames()).get_depth_frame()
    theirs = np.array(aligned.get_data(), float)
    pipeline.stop()
    left, top = np.subtract(both.intrinsics, color.intrinsics)[2:].round().astype(int)
    assert np.array_equal(both.color[top : top + 480, left : left + 640], color.color)
    # The SDK's playback starts at either of the file's two frames.
    ours = np.array([frame.depth_mm for frame in open_source(path).frames()])
    ratios = ours[:, top : top + 480, left : left + 640][:, theirs > 0] / theirs[theirs > 0]
    assert np.mean(np.abs(ratios - 1) < 0.02, axis=1).max() > 0.99


def test_a_hand_beyond_colours_view_is_found_and_one_sensor_may_lack_a_size(pairs, tmp_path):
    narrow = [(bgr[:, 300:].copy(), depth_mm) for bgr, depth_mm in pairs[:20]]
    lens = (*CAMERA[:2], CAMERA[2] - 300, CAMERA[3])
    path = record_software_device(tmp_path / "a.db3", narrow, CAMERA, 1, "7", 1 / 30, lens)
    camera = open_source("realsense:7,640x360")
    camera.context = rs.context()
    plugged = camera.context.load_device(str(path))
    assert next(camera.frames()).size == (940, 360)
    camera.context.unload_device(plugged.file_name())

    frame = open_source(path).sample
    assert np.array_equal(frame.depth_mm[:, :640], pairs[0][1])
    assert np.array_equal(frame.color[:, 300:640], narrow[0][0])
    with Tracker(backend="cpu") as tracker:
        hands = tracker.process(frame).hands
    assert [(h.side, h.joints_from) for h in hands] == [("left", "depth"), ("right", "both")]


def test_a_sharp_distorted_colour_lens_sees_a_point_where_depth_does():
    lens, turn = rs.intrinsics(), Rotation.from_rotvec([0.01, -0.02, 0.005]).as_matrix()
    lens.fx, lens.fy, lens.ppx, lens.ppy = intrinsics = 920, 915, 650, 350
    lens.model, lens.coeffs = rs.distortion.inverse_brown_conrady, [-0.06, 0.07, 0.001, 0, -0.02]
    shift_mm, depth_mm = np.array([59.0, 1, -2]), np.full((360, 640), 2000, np.uint16)
    depth_mm[78:83, 448:453] = 400
    point = turn @ to_camera(np.array([450, 80, 400]), CAMERA) + shift_mm
    x, y = map(round, rs.rs2_project_point_to_pixel(lens, point.tolist()))
    bgr = cv2.circle(np.zeros((720, 1280, 3), np.uint8), (x, y), 5, (255,) * 3, -1)
    color = Lens((1280, 720), intrinsics, tuple(lens.coeffs))
    registration = Registration(Lens((640, 360), CAMERA), color, turn, shift_mm)
    expected = to_pixels(point, registration.intrinsics)[::-1]
    is_near = np.abs(registration.depth(depth_mm) - point[2]) < 3
    assert np.argwhere(is_near).mean(axis=0) == pytest.approx(expected, abs=0.7)
    is_lit = registration.color(bgr)[..., 0] > 127
    assert np.argwhere(is_lit).mean(axis=0) == pytest.approx(expected, abs=0.7)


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
