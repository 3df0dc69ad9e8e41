import os
import resource
import signal
import subprocess
import sys
import time
import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.reader import make_reader

from handwire import HandwireError, open_source
from handwire.recording.images import pack_images
from handwire.recording.reader import bookmark_before, read_recording
from handwire.recording.recorder import Tally
from handwire.recording.writer import RecordingWriter
from handwire_client import Client, Message, Subscriber, protocol
from helpers import TESTS, await_log, eventually, json_lines, refusal, succeed

ALL = ["--every-frame", "--wait-for", 1, "--speed", 0]


def results_in(path):
    return [entry.body for entry in read_recording(path, b"hands")]


def write_results(path, count, period_s=0.1):
    writer = RecordingWriter(path, has_frames=False)
    for index in range(count):
        body = {"version": 1, "stream": "cam", "frame": index, "time": index * period_s}
        writer.write("hands", body | {"width": 4, "height": 4, "hands": []}, 1e9 + index * period_s)
        if index % 5 == 4:
            writer.flush()
    writer.close()
    return path


def heard(endpoint, **options):
    with Subscriber(endpoint, **options) as subscriber:
        return list(subscriber)


def test_a_replay_is_the_live_stream_and_its_frames_give_the_same_results(
    start, endpoint, control, tmp_path
):
    path = tmp_path / "take 1.mcap"
    recorder = start("record", path, "--frames", "--connect", endpoint)
    start(
        "serve", "generated-both:20", "--bind", endpoint, "--publish-frames", *ALL, "--wait-for", 2
    )
    live = heard(endpoint, masks=True, frames=True, events=True)
    assert "generated-both 20 frames; no gap" in recorder.communicate()[0]
    assert path.stat().st_mode & 0o777 == 0o600

    replay = start("replay", path, "--bind", endpoint, "--publish-frames", *ALL)
    await_log(replay, "waiting")
    described = control.streams()["generated-both"]
    assert (described["width"], len(described["joint_names"])) == (640, 21)
    assert heard(endpoint, masks=True, frames=True, events=True) == live
    assert replay.wait(10) == 0
    start("replay", path, "--bind", endpoint, *ALL)
    assert "frames" not in {kind for kind, _ in heard(endpoint, frames=True)}

    succeed("process", path, "--out", tmp_path)
    again = json_lines((tmp_path / "take 1.jsonl").read_text())
    header = {"version": 1, "stream": "generated-both"}
    events = [event for line in again for event in line.pop("events", ())]
    assert events == [event for kind, body in live if kind == "events" for event in body["events"]]
    for line in again:
        line.pop("brightness", None)
        line.pop("sharpness", None)
    assert [header | line for line in again] == [body for kind, body in live if kind == "hands"]

    with path.open("rb") as file:  # other programs can read it
        topics = [channel.topic for _, channel, _ in make_reader(file).iter_messages()]
    assert topics.count("hands/generated-both/") == 20


def test_jpeg_colour_leaves_depth_exact_and_streams_are_chosen_by_name(start, endpoint, tmp_path):
    path = tmp_path / "two.mcap"
    start("serve", "generated-both:3", "generated:2", "--bind", endpoint, "--publish-frames", *ALL)
    succeed("record", path, "--frames", "--jpeg", 90, "--connect", endpoint)
    with pytest.raises(
        HandwireError, match="stream=NAME to choose among generated, generated-both"
    ):
        open_source(path)
    frame = open_source(f"{path},stream=generated-both").sample
    original = open_source("generated-both:1").sample
    assert np.array_equal(frame.depth_mm, original.depth_mm)
    assert 0 < cv2.absdiff(frame.color, original.color).mean() < 3
    assert frame.intrinsics == original.intrinsics


def test_frames_need_the_flag_and_no_file_is_lost(serve, endpoint, tmp_path):
    path = tmp_path / "precious.mcap"
    path.write_text("precious")
    serve("generated:")
    assert "exists" in refusal("record", path, "--connect", endpoint)
    options = ["--frames", "--overwrite", "--connect", endpoint]
    assert "--publish-frames" in refusal("record", path, *options)
    assert path.read_text() == "precious"
    assert "not an MCAP" in refusal("replay", path, "--bind", f"{endpoint}2")


@pytest.mark.parametrize("ending", ["kill", "interrupt", "full disk"])
def test_all_but_the_last_second_survives(serve, start, endpoint, control, tmp_path, ending):
    path = tmp_path / "cut.mcap"
    serve("generated:", "--publish-frames", "--speed", 0.3)
    limit = 5_000_000 if ending == "full disk" else resource.RLIM_INFINITY
    recorder = start(
        *("record", path, "--frames", "--connect", endpoint),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    if ending == "full disk":
        assert "still replays" in recorder.communicate()[1].splitlines()[-1]
        assert recorder.returncode == 1
        assert len(results_in(path)) >= limit // 500_000
    else:
        eventually(path.exists)
        time.sleep(0.5)
        published = control.streams()["generated"]["frames"]
        time.sleep(1)
        recorder.send_signal(signal.SIGKILL if ending == "kill" else signal.SIGINT)
        assert recorder.wait(10) == (-9 if ending == "kill" else 0)
        assert results_in(path)[-1]["frame"] >= published - 1
    assert len(list(open_source(path).frames())) >= len(results_in(path)) - 1
    start("replay", path, "--bind", f"{endpoint}2", *ALL)
    assert [body for kind, body in heard(f"{endpoint}2") if kind == "hands"] == results_in(path)


def test_gaps_are_counted(caplog):
    tally = Tally(["hands", "masks", "frames"])
    for frame, kinds in [(3, "hmf"), (4, "hm"), (7, "hmf"), (0, "hmf")]:
        for kind in ("hands", "masks", "frames")[: len(kinds)]:
            tally.count(Message(kind, {"stream": "cam", "frame": frame}))
    assert (tally.whole["cam"], tally.missing["cam"], tally.gaps) == (3, 3, 2)
    assert "frames 4 to 6 are missing" in caplog.text


def test_start_end_loop_and_speed(start, endpoint, tmp_path):
    path = write_results(tmp_path / "plain.mcap", 30)
    excerpt = ["--start", 0.95, "--end", 1.45, "--loop", "--speed", 0.5, "--wait-for", 1]
    start("replay", path, "--bind", endpoint, *excerpt)
    with Client(endpoint, timeout_s=30) as client:
        client.receive()
        began_s = time.monotonic()
        results = [client.receive() for _ in range(11)]
    assert time.monotonic() - began_s > 1.2
    assert [result.frame for result in results] == list(range(11, 22))
    assert np.diff([result.time for result in results]) == pytest.approx([0.1] * 10)
    late = start("replay", path, "--bind", f"{endpoint}2", "--start", 9)
    assert "the last is at 2.9 s" in late.communicate()[1]
    assert "record with --frames" in refusal("process", f"{path},stream=cam", "--out", tmp_path)


def test_a_loop_reads_up_to_its_start_only_once(start, endpoint, tmp_path):
    path = write_results(tmp_path / "long.mcap", 300)
    start("replay", path, "--bind", endpoint, "--start", 29.15, "--loop", "--wait-for", 1)
    with Client(endpoint, timeout_s=30) as client:
        results = [client.receive()]
        with path.open("r+b") as file:  # reading this again would fail
            file.seek(200)
            file.write(bytes(path.stat().st_size // 2))
        results += [client.receive() for _ in range(17)]
    assert [result.frame for result in results] == list(range(292, 310))


def test_a_closed_recording_has_an_index_that_standard_readers_and_seeking_use(tmp_path):
    path = write_results(tmp_path / "long.mcap", 1000)
    with path.open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert reader.get_summary().statistics.message_count == 1000
        assert len(list(reader.iter_messages(starting_at=round((1e9 + 89.95) * 1e9)))) == 100
    frames = [entry.body["frame"] for entry in read_recording(path, b"", bookmark_before(path, 90))]
    assert 880 <= frames[0] <= 900 and frames[-1] == 999
    cut = tmp_path / "cut.mcap"
    cut.write_bytes(path.read_bytes()[:-9])
    assert (bookmark_before(cut, 90), len(results_in(cut))) == (None, 1000)


def test_rerun_opens_a_recording(tmp_path):
    pytest.importorskip("rerun")
    path, converted = write_results(tmp_path / "a.mcap", 10), tmp_path / "a.rrd"
    command = [sys.executable, "-m", "rerun", "mcap", "convert", path, "-o", converted]
    # With a new home, and so in its first session, Rerun reports nothing to its makers.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("XDG_")}
    subprocess.run(command, env=environment | {"HOME": str(tmp_path)}, check=True)
    chunks = pytest.importorskip("rerun.chunk").RrdReader(converted).stream()
    assert any("hands/cam" in str(each.entity_path) for each in chunks)


def test_a_new_topic_is_one_row(start, endpoint, tmp_path, monkeypatch):
    row = "protocol.FrameTopic(lambda result, frame: {'count': len(result.hands)})"
    faults = f"from handwire_client import protocol; protocol.FRAME_TOPICS['counts'] = {row}"
    monkeypatch.setitem(protocol.FRAME_TOPICS, "counts", eval(row))
    start("serve", "generated:2", "--bind", endpoint, *ALL, faults=faults)
    assert start("record", tmp_path / "a.mcap", "--connect", endpoint, faults=faults).wait(60) == 0
    start("replay", tmp_path / "a.mcap", "--bind", f"{endpoint}2", *ALL, faults=faults)
    bodies = [body for kind, body in heard(f"{endpoint}2", topics=["counts"]) if kind == "counts"]
    assert [(body["frame"], body["count"]) for body in bodies] == [(0, 2), (1, 2)]


def test_memory_does_not_grow_with_length(tmp_path):
    peaks = []
    for count in (300, 3000):
        tracemalloc.start()
        path = write_results(tmp_path / f"{count}.mcap", count)
        assert sum(1 for _ in read_recording(path)) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_format_1_stays_readable():
    path = TESTS / "formats/recording-1.mcap"
    assert [body["frame"] for body in results_in(path)] == [0, 1]
    frame = list(open_source(path).frames())[1]
    assert (frame.size, frame.intrinsics, frame.time_s) == ((64, 36), (38, 38, 31.5, 17.5), 0.5)
    assert (frame.color[20, 30].tolist(), frame.depth_mm[20, 30]) == ([20, 30, 1], 530)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "fuzzed.mcap"


@settings(max_examples=300)
@given(st.data())
def test_a_damaged_recording_gives_its_own_frames_or_one_line(scratch, data):
    original = TESTS / "formats/recording-1.mcap"
    contents = bytearray(original.read_bytes())
    places = st.integers(0, len(contents) - 1) | st.integers(0, 200)
    for place, value in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), max_size=3)):
        contents[place] = value
    scratch.write_bytes(contents[: data.draw(st.none() | places)])
    try:
        frames = list(open_source(scratch).frames())
    except HandwireError as error:
        assert "fuzzed.mcap" in str(error)
    else:
        for frame, true in zip(frames, open_source(original).frames(), strict=False):
            assert np.array_equal(frame.color, true.color)


JUNK = st.sampled_from([None, -1, 2**40, 1.5, float("nan"), "x", b"x", [], [1, 2], {}, True])


@settings(max_examples=150)
@given(st.data())
def test_a_sound_file_with_unsound_frames_gives_one_line(scratch, data):
    body = pack_images(open_source(TESTS / "formats/recording-1.mcap").sample.to_body(), None)
    body[data.draw(st.sampled_from(sorted(body)))] = data.draw(JUNK)
    writer = RecordingWriter(scratch, has_frames=True, overwrite=True)
    writer.write("frames", body | {"stream": "cam"}, 0)
    writer.close()
    try:
        frame = open_source(scratch).sample
    except HandwireError as error:
        assert "fuzzed.mcap" in str(error)
    else:
        assert frame.size[0] * frame.size[1] <= 64 * 36
