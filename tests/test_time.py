"""A stream's time only rises, and playback survives jumps."""

import functools
import http.server
import itertools
import shutil
import signal
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cameras.servers import RtspCamera
from handwire import open_source
from handwire.recording.images import pack_images
from handwire.recording.writer import RecordingWriter
from handwire.sources import network
from handwire.sources.base import FileSource
from handwire.support import clock
from handwire.support.clock import Pace, Timeline
from handwire_client import Client, Pusher
from helpers import write_video

B_FRAMES = ("libx264", "yuv420p", {"x264-params": "bframes=3:b-adapt=0:keyint=15:scenecut=0"})


def counting(count):
    """Pictures whose eight stripes are the bits of their number."""
    bits = np.unpackbits(np.arange(count, dtype=np.uint8)[:, None], axis=1)
    return [np.tile(255 * row.repeat(8)[:, None], (32, 1, 3)) for row in bits]


def number_of(frame):
    return int(np.packbits(frame.color[16, 4::8, 0] > 127)[0])


def times_of(source):
    return [frame.time_s for frame in open_source(source).frames()]


@given(st.lists(st.floats(-1e9, 1e9) | st.floats(0, 1), max_size=30))
def test_time_rises_and_rising_timestamps_are_kept(stamps_s):
    assert (np.diff(list(map(Timeline().place, stamps_s))) > 0).all()
    rising_s = sorted(set(stamps_s))
    assert list(map(Timeline().place, rising_s)) == rising_s


def test_one_late_timestamp_moves_no_other_and_a_jump_back_keeps_the_steps():
    times_s = list(map(Timeline().place, [10, 10.1, 10.05, 10.3, 10.4, 2, 2.1, 2.3]))
    assert times_s == pytest.approx([10, 10.1, 10.15, 10.3, 10.4, 10.5, 10.6, 10.8])


@pytest.mark.parametrize(
    ("period_s", "times_s", "waits_s"),
    [
        (0, [5, 5.2, 3600, 3600.2, 0, 0.2], [0, 0.1, 1, 0.1, 0, 0.1]),
        (60, [0, 60, 120], [0, 30, 30]),
    ],
)
def test_pace_survives_jumps_both_ways(monkeypatch, period_s, times_s, waits_s):
    waited_s, stop = [], threading.Event()
    monkeypatch.setattr(stop, "wait", waited_s.append)
    monkeypatch.setattr(clock, "time", type("", (), {"monotonic": lambda: sum(waited_s)}))
    pace = Pace(2, stop, period_s)
    for time_s in times_s:
        pace.wait_until(time_s)
    assert waited_s == pytest.approx(waits_s)


def test_an_avi_with_b_frames_has_even_times(tmp_path):
    path = write_video(tmp_path / "k.avi", counting(30), range(0, 1200, 40), coding=B_FRAMES)
    frames = list(open_source(path).frames())
    assert list(map(number_of, frames)) == list(range(30))
    assert np.diff([frame.time_s for frame in frames]) == pytest.approx([0.04] * 29)


@pytest.fixture
def joined(tmp_path):
    """Three files of 20 frames: the second starts over, and the third is an hour later."""
    parts = [
        write_video(tmp_path / "part.ts", counting(20), range(ms, ms + 800, 40), coding=B_FRAMES)
        .read_bytes()
        for ms in (1000, 1000, 3_600_000)
    ]  # fmt: skip
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    return tmp_path / "joined.ts"


def test_joined_files_give_every_frame_in_rising_time(joined):
    steps_s = np.diff(times_of(joined))
    assert steps_s[39] > 3000
    assert np.delete(steps_s, 39) == pytest.approx([0.04] * 58)


def test_serve_plays_on_through_jumps(joined, serve, endpoint):
    serve(joined, "--wait-for", 1, "--every-frame", "--speed", 4)
    with Client(endpoint, timeout_s=30) as client:
        assert [result.time for result in client] == times_of(joined)


def test_a_pupil_clock_that_is_set_back(tmp_path):
    write_video(tmp_path / "world.mp4", counting(4))
    np.save(tmp_path / "world_timestamps.npy", [70.5, 70.6, 0, 0.2])
    assert times_of(tmp_path) == pytest.approx([70.5, 70.6, 70.7, 70.9])


def test_a_looped_file_goes_on_as_a_camera_would(tmp_path):
    source = open_source(write_video(tmp_path / "a.mp4", counting(3), [0, 40, 80]))
    frames = list(itertools.islice(source.frames(loop=True), 7))
    assert [(frame.index, number_of(frame)) for frame in frames] == [(i, i % 3) for i in range(7)]
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(7) * 0.04)


def test_pushed_times_that_fall_or_stand_still(serve, endpoint):
    serve("push:cam", "--every-frame", "--wait-for", 1)
    with Client(endpoint, timeout_s=30) as client, Pusher("cam", endpoint) as pusher:
        for time_s in (100, 100.1, 100.1, 5, 5.25):
            pusher.push(counting(1)[0], time_s=time_s)
        steps_s = np.diff([client.receive().time for _ in range(5)])
    assert steps_s.min() > 0
    assert steps_s[[0, 3]] == pytest.approx([0.1, 0.25])


def test_a_recording_of_a_service_that_restarted_an_hour_later(tmp_path, start, endpoint):

    path, sample = tmp_path / "two runs.mcap", open_source("generated:1").sample
    writer = RecordingWriter(path, has_frames=True)
    for unix_s, frame in itertools.product((0, 3600), range(3)):
        header = {"version": 1, "stream": "cam", "frame": frame, "time": frame / 2}
        writer.write("hands", header | {"width": 4, "height": 4, "hands": []}, unix_s + frame / 2)
        writer.write("frames", pack_images(sample.to_body(), 50) | header, unix_s + frame / 2)
    writer.close()
    assert times_of(path) == [0, 0.5, 1, 1.5, 2, 2.5]
    start("replay", path, "--bind", endpoint, "--wait-for", 1, "--speed", 10, "--publish-frames")
    with Client(endpoint, timeout_s=30) as client:
        results = [(result.time, result.restarted) for result in client]
    assert results == [(index / 2, index == 3) for index in range(6)]


def test_a_streams_clock_is_set_again_only_if_it_stays_wrong():
    def mapped(stamps_s, arrivals_s):
        return np.array(list(map(network.StreamClock().unix_s, stamps_s, arrivals_s)))

    stamps_s = np.arange(100) / 10
    held_up = np.where((stamps_s > 2) & (stamps_s < 3.5), 3.5, stamps_s)
    assert mapped(stamps_s, 500 + held_up) == pytest.approx(500 + stamps_s)
    for jump_s in (-1.5, -3600, 3600):
        times_s = mapped(stamps_s + jump_s * (stamps_s > 2), 500 + stamps_s)
        assert abs(times_s[-1] - 509.9) <= network.MAX_DRIFT_S + 1e-6


@pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs mediamtx on PATH")
def test_a_paused_rtsp_server_leaves_times_as_they_were(tmp_path):
    camera = RtspCamera(counting(1)[0], tmp_path)
    camera.plug()
    source, times_s = open_source(camera.source), []
    try:
        for arrival in itertools.islice(filter(None, source.arrivals()), 75):
            if frame := source.decode(arrival, 0):
                times_s.append(frame.time_s)
            if len(times_s) == 10:
                camera.server.send_signal(signal.SIGSTOP)
                threading.Timer(1.3, camera.server.send_signal, [signal.SIGCONT]).start()
    finally:
        camera.unplug()
    assert 0 < np.diff(times_s).min() <= np.diff(times_s).max() < 0.5


@contextmanager
def playlist(folder):
    """Yield a URL, and a function that offers the first few of five half-second segments."""
    write_video(
        folder / "all.m3u8", counting(75), coding=B_FRAMES, hls_time="0.5", hls_list_size="0"
    )

    def offer(count, ending=""):
        segments = "".join(f"#EXTINF:0.5,\nall{index}.ts\n" for index in range(count))
        (folder / "next").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n{segments}{ending}")
        (folder / "next").replace(folder / "live.m3u8")

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/live.m3u8", offer
        server.shutdown()


def test_live_hls_plays_each_frame_once_through_silence_and_reconnection(tmp_path, monkeypatch):
    monkeypatch.setattr(network, "STALL_S", 0.3)  # shorter than the wait for the next segment
    with playlist(tmp_path) as (url, offer):
        offer(2)
        source, frames = open_source(url), []
        arrivals, began_s = source.arrivals(), time.monotonic()
        for last, then in ((20, 3), (36, 4), (52, 4)):
            while not frames or number_of(frames[-1]) < last:
                if (arrival := next(arrivals)) and (frame := source.decode(arrival, 0)):
                    frames.append(frame)
            offer(then)
            if last == 36:
                arrivals = source.arrivals()
        assert time.monotonic() - began_s > 1.5
    numbers = list(map(number_of, frames))
    assert numbers == sorted(set(numbers))
    assert len(numbers) > 48
    assert np.diff([frame.time_s for frame in frames]).min() > 0


def test_a_finished_playlist_is_a_file(tmp_path):
    with playlist(tmp_path) as (url, offer):
        offer(5, "#EXT-X-ENDLIST\n")
        assert isinstance(source := open_source(url), FileSource)
        assert list(map(number_of, source.frames())) == list(range(75))
