"""Each kind of camera, from absent to running to lost and back."""

import functools
import http.server
import shutil
import ssl
import subprocess
import sys
import threading
import time

import cv2
import numpy as np
import pytest

from cameras.servers import PASSWORD, MjpegCamera, PupilCamera, RtspCamera
from cameras.webcam import StandInWebcam
from handwire import HandwireError, open_source
from handwire.recording.reader import read_recording
from handwire_client import Client, Pusher, ServiceError, Subscriber
from helpers import (
    await_state,
    eventually,
    free_port,
    json_lines,
    refusal,
    succeed,
    write_video,
)


@pytest.fixture
def plug_in(scene, tmp_path):
    cameras = []

    def make(kind, **options):
        if kind is RtspCamera and not shutil.which("mediamtx"):
            pytest.skip("needs mediamtx on PATH (docs/development.md)")
        folder = [tmp_path] if kind in (RtspCamera, StandInWebcam) else []
        cameras.append(kind(scene.color(0.0)[0], *folder, **options))
        return cameras[-1]

    yield make
    for camera in cameras:
        camera.unplug()


def sides(result):
    return [hand.side for hand in result.hands]


@pytest.mark.parametrize("kind", [StandInWebcam, RtspCamera, MjpegCamera, PupilCamera])
def test_a_camera_comes_and_goes_beside_another_stream(
    kind, plug_in, start, endpoint, control, tmp_path
):
    camera, recording = plug_in(kind), tmp_path / "all.mcap"
    recorder = start("record", recording, "--connect", endpoint)
    service = start(
        *(
            "serve",
            camera.source,
            "generated:",
            "--bind",
            endpoint,
            "--wait-for",
            2,
            "--speed",
            0.2,
        ),
        env=getattr(camera, "environment", None),
    )
    with Subscriber(endpoint) as subscriber:
        name = await_state(subscriber, "absent")["stream"]
        assert not control.status()["healthy"]
        camera.plug()
        assert await_state(subscriber, "running")["width"] == 640
        with Client(endpoint, streams=[name], timeout_s=30) as client:
            first, second = client.receive(), client.receive()
        assert sides(first) == ["left", "right"]
        assert 0 < second.time - first.time < 2
        assert control.status()["healthy"]

        camera.is_stalled = True
        await_state(subscriber, "stalled")
        camera.is_stalled = False
        await_state(subscriber, "running")
        camera.unplug()
        await_state(subscriber, "absent")
        camera.plug()
        await_state(subscriber, "running")
    service.terminate()
    said = service.communicate()[1] + "".join(recorder.communicate())
    assert (service.returncode, recorder.returncode) == (0, 0)
    assert "Traceback" not in said

    entries = list(read_recording(recording))
    assert PASSWORD not in said
    assert not any(PASSWORD.encode() in entry.data for entry in entries)
    results = [entry.body for entry in entries if entry.kind == "hands"]
    numbers = [body["frame"] for body in results if body["stream"] == name]
    assert numbers == sorted(set(numbers))
    other = [body["frame"] for body in results if body["stream"] == "generated"]
    assert len(other) > 10
    assert len(other) > 0.9 * other[-1]


def test_a_webcam_takes_a_size_and_a_rate(plug_in, serve, endpoint, control):
    camera = plug_in(StandInWebcam)
    camera.plug()
    serve("/dev/video97,320x180,10fps", env=camera.environment)
    with Client(endpoint, timeout_s=30) as client:
        results = [client.receive() for _ in range(6)]
    assert (results[0].width, results[0].height) == (320, 180)
    elapsed_s = results[-1].time - results[1].time
    assert elapsed_s / (results[-1].frame - results[1].frame) > 0.08
    assert abs(results[-1].time - time.time()) < 30
    time.sleep(1)
    report = control.streams()["video97"]  # idle, it still takes each frame from the driver, once
    assert report["idle"] and 0 < report["source_fps"] < 20


def test_a_webcam_is_asked_for_16_9_and_its_padded_jpegs_are_read_quietly(plug_in, serve, endpoint):
    camera = plug_in(StandInWebcam)
    camera.plug()
    service = serve("97", "--publish-frames", env=camera.environment)
    with Client(endpoint, frames=True, timeout_s=30) as client:
        assert cv2.absdiff(client.receive().color, camera.image).mean() < 3
    service.terminate()
    assert all(line.startswith("handwire: ") for line in service.stderr)


def test_doctor_names_cameras_and_fixes(plug_in, start):
    camera = plug_in(StandInWebcam)
    camera.plug()
    faults = "import handwire.service.doctor as d; d.DEVICES = type(d.DEVICES)(os.environ['DEV'])"
    for node in ("video97", "video98"):
        (camera._folder / node).touch()
    environment = camera.environment | {"DEV": str(camera._folder)}
    doctor = start("doctor", "--json", faults=faults, env=environment)
    [findings] = json_lines(doctor.communicate()[0])
    working, missing = (each for each in findings if each["subject"] == "camera")
    assert (working["level"], working["text"]) == ("ok", "SOURCE 97: video97, 640x360")
    assert (missing["level"], doctor.returncode) == ("problem", 1)
    assert {"gpu", "compiler", "extra"} <= {each["subject"] for each in findings}
    assert all(each["fix"] for each in findings if each["level"] != "ok")


def test_a_change_of_size_is_announced_and_damaged_frames_are_skipped(plug_in, serve, endpoint):
    camera = plug_in(MjpegCamera)
    camera.damaged_every = 5
    camera.plug()
    serve(camera.source, "--wait-for", 1)
    with Subscriber(endpoint) as subscriber:
        await_state(subscriber, "running")
        messages = [subscriber.receive(30) for _ in range(12)]
        assert {kind for kind, _ in messages} == {"hands"}
        assert messages[-1].body["frame"] > 11
        camera.image = cv2.resize(camera.image, (481, 271))
        assert await_state(subscriber, "running")["width"] == 481
        body = eventually(lambda: (body := subscriber.receive(30).body)["width"] == 481 and body)
        assert len(body["hands"]) == 2


def test_with_nobody_listening_no_frame_is_decoded(plug_in, serve, endpoint, control):
    camera = plug_in(RtspCamera)
    camera.plug()
    serve(camera.source)
    report = lambda: next(iter(control.streams().values()))  # noqa: E731
    eventually(lambda: report()["frames"] and report()["source_fps"] > 10)
    time.sleep(0.7)
    assert (report()["idle"], report()["frames"], report()["state"]) == (True, 1, "running")
    with Client(endpoint, timeout_s=30) as client:  # it joins between two key frames
        result = client.receive()
    assert sides(result) == ["left", "right"]
    assert result.frame > 15


def test_a_slow_reader_in_python_gets_the_newest_frame(plug_in):
    camera = plug_in(MjpegCamera)
    camera.plug()
    frames = open_source(camera.source).frames()
    assert next(frames).size == (640, 360)
    camera.image = np.zeros_like(camera.image)
    time.sleep(1.5)
    assert not next(frames).color.any()
    camera.unplug()
    with pytest.raises(HandwireError, match=r"http://localhost:\d+: "):
        list(frames)


@pytest.mark.parametrize("layout", ["jpeg", "bgr", "gray", "yuv"])
def test_pupil_captures_formats(plug_in, layout):
    camera = plug_in(PupilCamera)
    camera.layout = layout
    camera.plug()
    frames = open_source(camera.source).frames()
    frame = next(frames)
    frames.close()
    grey = cv2.cvtColor(cv2.cvtColor(camera.image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    assert cv2.absdiff(frame.color, grey if layout == "gray" else camera.image).mean() < 3
    assert 5000 <= frame.time_s < 5100
    assert camera.commands == {b"SUB_PORT"}


@pytest.mark.needs("openssl")
def test_https_checks_the_certificate(plug_in, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -days 1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    camera = plug_in(MjpegCamera, tls=tls)
    camera.plug()
    with pytest.raises(HandwireError):
        next(open_source(camera.source).frames())
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert next(open_source(camera.source).frames()).size == (640, 360)


def test_a_file_behind_a_url_is_a_file(tmp_path, scene):
    write_video(tmp_path / "clip.mp4", [scene.color(0.0)[0]] * 5, movflags="faststart")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/clip.mp4"
        assert "5 frames" in succeed("process", url, "--out", tmp_path / "out")
        server.shutdown()


@pytest.mark.parametrize(
    "url",
    [
        "rtps://me:{0}@127.0.0.1:{1}/cam",
        "rtsp:/me:{0}@127.0.0.1:{1}/cam",
        "RTSP://me:p@ss/{0} x@127.0.0.1:{1}/cam",
        "http://127.0.0.1:{1}/user=me&password={0}",
    ],
)
def test_no_message_shows_a_password(url, tmp_path):
    url = url.format(PASSWORD, free_port())
    assert PASSWORD not in refusal("process", url, "--out", tmp_path)
    assert PASSWORD not in refusal("listen", url.replace(" ", ""))


def test_pushed_frames_keep_their_times_and_none_is_lost(serve, endpoint, control, scene):
    service = serve("push:mine", "--every-frame", "--wait-for", 1, "--publish-frames")
    bgr, depth_mm, _ = scene.render(0.0)
    camera = np.array([380, 380, 319.5, 179.5], np.float32)
    with Client(endpoint, frames=True, timeout_s=30) as client, Pusher("mine", endpoint) as pusher:
        for index in range(12):
            pusher.push(bgr, depth_mm, intrinsics=camera, time_s=100 + index / 4)
        with pytest.raises(ServiceError, match="intrinsics"):
            pusher.push(depth_mm=depth_mm)
        with pytest.raises(ValueError, match="uint8 BGR"):
            pusher.push(bgr.astype(float))
        pusher.push(bgr[:, ::-1])
        *results, flipped = (client.receive() for _ in range(13))
    assert [(each.frame, each.time) for each in results] == [(i, 100 + i / 4) for i in range(12)]
    assert results[0].left.joints.shape == (21, 3)
    assert np.array_equal(results[0].depth_mm, depth_mm)
    assert np.array_equal(flipped.color, bgr[:, ::-1])
    eventually(lambda: control.streams()["mine"]["state"] == "stalled")
    with Pusher("other", endpoint, timeout_s=0.1) as lost, pytest.raises(TimeoutError):
        lost.push(bgr)
    assert service.poll() is None


def test_a_network_camera_leaves_only_our_own_lines_in_the_log(scene):
    camera = MjpegCamera(scene.color(0.0)[0])
    camera.plug()
    script = "import sys, handwire; next(handwire.open_source(sys.argv[1]).frames())"
    finished = subprocess.run([sys.executable, "-c", script, camera.source], capture_output=True)
    camera.unplug()
    assert (finished.returncode, finished.stderr) == (0, b"")
