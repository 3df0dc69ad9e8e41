"""Exports are read back with readers other than their writers, and compared with their results."""

import csv
import json
import subprocess
import sys

import av
import cv2
import numpy as np
import pyarrow.parquet
import pytest
from mcap.reader import make_reader
from mcap_protobuf.decoder import DecoderFactory as ProtobufDecoders
from mcap_ros2.decoder import DecoderFactory as RosDecoders
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation

from handwire import Frame, HandwireError, Result, open_source
from handwire.exports import FORMATS
from handwire.exports.overlay import OverlayVideo
from handwire.exports.reading import ResultsFile
from handwire.exports.results import Results
from handwire.recording.reader import read_recording
from handwire.support.files import atomic_write
from handwire_client import ANGLE_NAMES
from handwire_client.hand import CODINGS
from helpers import TESTS, json_lines, refusal, succeed

SOURCE = "generated-both:4"
START_TIME = 1_700_000_000


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    """Results from a moving camera. The third frame has no hand, and the last has only one."""
    folder = tmp_path_factory.mktemp("results")
    (folder / "poses.txt").write_text("0 1 2 3 0.1 0.5 0.5 0.7\n1 2 2 3 0 0 0.6 0.8\n")
    succeed("process", SOURCE, "--poses", folder / "poses.txt", "--out", folder)
    lines = json_lines(next(folder.glob("*.jsonl")).read_text())
    lines[2]["hands"], lines[3]["hands"] = [], lines[3]["hands"][1:]
    assert [len(line["hands"]) for line in lines] == [2, 2, 0, 1]
    return [line | {"start_time": float(START_TIME)} for line in lines]


def written(lines, folder):
    (path := folder / "pick.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in lines))
    return path


def exported(path, name, images=None):
    if FORMATS[name].library:
        pytest.importorskip(FORMATS[name].library)
    file = ResultsFile.named(str(path))
    with atomic_write(target := path.with_name(f"out{FORMATS[name].suffix}")) as opened:
        FORMATS[name].write(Results(file.source_name, file.read, images), opened)
    return target


def by_topic(path, decoders):
    """Each topic's messages, by their time."""
    topics = {}
    with path.open("rb") as file:
        reader = make_reader(file, validate_crcs=True, decoder_factories=[decoders()])
        for _, channel, message, body in reader.iter_decoded_messages():
            topics.setdefault(channel.topic, {})[message.log_time] = body
    return topics


def time_ns(line):
    return START_TIME * 10**9 + round(1e9 * line["time"])


def xyz(point):
    return [point.x, point.y, point.z]


def matrix_of(transform):
    matrix, turn = np.eye(4), transform.rotation
    matrix[:3, :3] = Rotation.from_quat([*xyz(turn), turn.w]).as_matrix()
    matrix[:3, 3] = xyz(transform.translation)
    return matrix


def assert_frames_follow_rep_103(links, line):
    """`links` maps each frame to its parent and its matrix."""
    assert links["camera_link"][0] == "world"
    assert links["camera_optical_frame"][0] == "camera_link"
    optical = links["camera_optical_frame"][1]
    right, down, forward = optical[:3, :3].T
    np.testing.assert_allclose([forward, -right, -down], np.eye(3), atol=1e-9)
    to_world = links["camera_link"][1] @ optical
    np.testing.assert_allclose(to_world, line["camera_to_world"], atol=1e-4)
    for hand in line["hands"]:
        parent, wrist = links[f"{hand['side']}_wrist"]
        assert parent == "camera_optical_frame"
        assert np.linalg.norm((to_world @ wrist)[:3, 3] - hand["world_joints"][0]) < 0.02


def test_tables_hold_every_field_with_integer_ids_and_the_sources_name(lines, tmp_path):
    path = written(lines, tmp_path)
    table = pyarrow.parquet.read_table(exported(path, "parquet"))
    assert pyarrow.types.is_integer(table["id"].type)
    rows = table.to_pylist()
    pairs = [(line, hand) for line in lines for hand in line["hands"] or [None]]
    for row, (line, hand) in zip(rows, pairs, strict=True):
        assert (row["frame"], row["source"], row["clock"]) == (line["frame"], "pick", "file")
        assert [row[key] for key in ("fx", "fy", "cx", "cy")] == line["intrinsics"]
        assert row["camera_to_world_13"] == line["camera_to_world"][1][3]
        assert row["id"] == (hand and hand["id"])
        if hand:
            assert row["joint_index_tip_y"] == hand["joints"][8][1]
            assert row["palm_normal_x"] == hand["palm"]["normal"][0]
            assert [row[f"angle_{name}"] for name in ANGLE_NAMES] == hand["angles"]
            assert json.loads(row["outline"]) == hand["outline"]
    assert all(coding.columns or key == "outline" for key, coding in CODINGS.items())
    with exported(path, "csv").open(newline="") as file:
        for text, row in zip(csv.DictReader(file), rows, strict=True):
            assert text == {key: "" if cell is None else str(cell) for key, cell in row.items()}


def test_a_ros_bag_has_standard_types_in_the_frames_of_rep_103(lines, tmp_path):
    path = exported(written(lines, tmp_path), "ros2", open_source(SOURCE).frames)
    with AnyReader([path]) as bag:
        packages = {each.msgtype.split("/")[0] for each in bag.connections}
    assert packages == {"sensor_msgs", "std_msgs", "tf2_msgs", "visualization_msgs"}
    topics = by_topic(path, RosDecoders)
    assert json.loads(topics["/hands/events"][time_ns(lines[0])].data) in lines[0]["events"]
    for line, frame in zip(lines, open_source(SOURCE).frames(), strict=True):
        now = {topic: each.get(time_ns(line)) for topic, each in topics.items()}
        links = {
            each.child_frame_id: (each.header.frame_id, matrix_of(each.transform))
            for each in now["/tf"].transforms
        }
        assert_frames_follow_rep_103(links, line)
        state, lens = now["/hands/joint_states"], now["/camera/camera_info"]
        assert state.header.stamp.sec * 10**9 + state.header.stamp.nanosec == time_ns(line)
        angles = dict(zip(state.name, state.position, strict=True))
        clearing, *markers = now["/hands/markers"].markers
        assert (clearing.action, len(markers)) == (3, 2 * len(line["hands"]))
        for hand, joints in zip(line["hands"], markers[::2], strict=True):
            assert [angles[f"{hand['side']}_{name}"] for name in ANGLE_NAMES] == hand["angles"]
            assert joints.header.frame_id == lens.header.frame_id == "camera_optical_frame"
            pixels = np.array(list(map(xyz, joints.points))) @ np.reshape(lens.k, (3, 3)).T
            assert np.median(np.abs(pixels[:, :2] / pixels[:, 2:] - hand["keypoints"])) < 3
        picture = np.frombuffer(now["/camera/image/compressed"].data, np.uint8)
        assert cv2.PSNR(cv2.imdecode(picture, cv2.IMREAD_COLOR), frame.color) > 30
        assert bytes(now["/camera/depth"].data) == frame.depth_mm.tobytes()


def test_foxglove_gets_a_scene_and_annotated_images(lines, tmp_path):
    path = exported(written(lines, tmp_path), "foxglove", open_source(SOURCE).frames)
    topics = by_topic(path, ProtobufDecoders)
    for line, frame in zip(lines, open_source(SOURCE).frames(), strict=True):
        now = {topic: each.get(time_ns(line)) for topic, each in topics.items()}
        links = {t.child_frame_id: (t.parent_frame_id, matrix_of(t)) for t in now["/tf"].transforms}
        assert_frames_follow_rep_103(links, line)
        scene, outlines = now["/hands/scene"], now["/hands/annotations"].points[::2]
        assert len(scene.deletions) == 1
        for hand, entity, outline in zip(line["hands"], scene.entities, outlines, strict=True):
            assert [xyz(each.pose.position) for each in entity.spheres] == hand["joints"]
            assert [[at.x - 0.5, at.y - 0.5] for at in outline.points] == hand["outline"]
        assert now["/camera/image"].timestamp.ToNanoseconds() == time_ns(line)
        assert now["/hands/annotations"].timestamp.ToNanoseconds() == time_ns(line)
        assert now["/camera/image"].frame_id == now["/camera/calibration"].frame_id
        assert now["/camera/depth"].data == frame.depth_mm.tobytes()


def test_rerun_gets_each_frames_joints_and_no_hand_that_has_gone(lines, tmp_path, monkeypatch):
    chunk = pytest.importorskip("rerun.chunk")
    monkeypatch.setattr("handwire.exports.rerun.GROUP_FRAMES", 2)
    path = exported(written(lines, tmp_path), "rerun", open_source(SOURCE).frames)
    cells = {
        (str(each.entity_path), name, frame): cell
        for each in chunk.RrdReader(path).stream()
        if not each.is_static
        for batch in [each.to_record_batch()]
        for name in {"EncodedImage:blob", "Points3D:positions"} & set(batch.column_names)
        for frame, cell in zip(batch["frame"].to_pylist(), batch[name].to_pylist(), strict=True)
        if cell is not None
    }
    for line in lines:
        assert ("/world/camera/image", "EncodedImage:blob", line["frame"]) in cells
        for side in ("left", "right"):
            joints = cells[f"/world/camera/{side}/joints", "Points3D:positions", line["frame"]]
            hands = [hand for hand in line["hands"] if hand["side"] == side]
            np.testing.assert_allclose(joints, hands[0]["joints"] if hands else [], atol=1e-6)


@pytest.mark.parametrize("name", FORMATS)
def test_masks_alone_are_exported(name, lines, tmp_path):
    keys = ("id", "side", "confidence", "angle", "box", "centre", "velocity", "outline")
    bare = [
        {key: line[key] for key in ("frame", "time", "width", "height")}
        | {"hands": [{key: hand[key] for key in keys} for hand in line["hands"]]}
        for line in lines
    ]
    empty = exported(written([bare[2]], tmp_path), name).stat().st_size
    assert exported(written(bare, tmp_path), name).stat().st_size > empty


def test_a_recording_of_format_1_gives_a_row_for_each_hand(tmp_path):
    (old := tmp_path / "old.mcap").symlink_to(TESTS / "formats/recording-1.mcap")
    bodies = [entry.body for entry in read_recording(old, b"hands/")]
    table = pyarrow.parquet.read_table(exported(old, "parquet"))
    assert table["frame"].to_pylist() == [b["frame"] for b in bodies for _ in b["hands"] or [0]]
    assert set(table["source"].to_pylist()) == {bodies[0]["stream"]}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda line: line.update(time="0.1"), r"\$.time"),
        (lambda line: line.pop("width"), "width"),
        (lambda line: line["hands"][1].update(side="Left"), r"hands\[1\].side"),
        (lambda line: line["hands"][0]["joints"].pop(), r"hands\[0\].joints"),
        (lambda line: line["hands"][0]["joints"][3].pop(), r"joints\[3\]"),
        (lambda line: line["hands"][0]["angles"].append(1), "angles"),
        (lambda line: line["hands"][0]["palm"].pop("normal"), "normal"),
        (lambda line: line.update(time=1e12), "cannot be stored"),
    ],
)
def test_an_edited_result_is_refused_by_its_key(lines, tmp_path, change, cause):
    change(edited := json.loads(json.dumps(lines[1])))
    with pytest.raises(HandwireError, match=cause):
        exported(written([lines[0], edited], tmp_path), "foxglove")
    assert [each.name for each in tmp_path.iterdir()] == ["pick.jsonl"]


def test_the_command_replaces_nothing_and_checks_the_images(lines, tmp_path):
    path, table = written(lines, tmp_path), tmp_path / "hands.csv"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    succeed("export", path, "--to", "csv", "-o", table)
    assert len(table.read_text().splitlines()) == 7
    assert "--overwrite" in refusal("export", path, "--to", "csv", "-o", table)
    assert "reads it" in refusal("export", path, "--to", "csv", "-o", path, "--overwrite")
    cv2.imwrite(str(other := tmp_path / "other.png"), np.zeros((9, 9, 3), np.uint8))
    bag = ("--to", "ros2", "-o", tmp_path / "bag.mcap")
    assert "frame 0 is 9x9" in refusal("export", path, *bag, "--images", other)


def test_an_overlay_keeps_its_colours_at_any_size(tmp_path):
    with (tmp_path / "red.mp4").open("wb") as file:
        overlay = OverlayVideo(file)
        for time_s, size in enumerate([(721, 1281), (36, 64)]):
            frame = Frame(np.full((*size, 3), (40, 60, 200), np.uint8), time_s=time_s)
            overlay.add(frame, Result(0, time_s, frame.size, []))
        overlay.close()
    with av.open(tmp_path / "red.mp4") as container:
        assert container.streams.video[0].codec_context.colorspace == 6
    frames = [frame.color for frame in open_source(tmp_path / "red.mp4").frames()]
    assert np.abs(np.subtract(frames, (40, 60, 200))).max() <= 4


def test_the_library_and_process_need_nothing_from_unix(scene, tmp_path):
    """Libraries are loaded first, as they choose their own code by the platform."""
    cv2.imwrite(str(tmp_path / "hands.png"), scene.color(0.0)[0])
    program = """
import av, filelock, multiprocessing.connection, numba
import onnxruntime, os, pydantic, signal, socket, sys, typer, types, zmq
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))
for name in ("chown", "fork", "getuid", "sched_getaffinity", "wait4"):
    delattr(os, name)
del signal.SIGHUP, signal.SIGKILL, socket.AF_UNIX
from handwire import Tracker, cli, open_source
with Tracker(backend="cpu") as tracker:
    assert tracker.process(next(open_source("hands.png").frames())).hands
cli.sys = types.SimpleNamespace(platform="win32")
for command in ("process hands.png --out . --csv", "export hands.jsonl --to csv -o t", "serve 0"):
    sys.argv[1:] = command.split()
    print(cli._run())
"""
    run = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert [line for line in run.stdout.splitlines() if line.isdigit()] == ["0", "0", "1"], (
        run.stderr
    )
    assert run.stderr.splitlines() == ["`serve` needs Linux; here, use `process` or the Python API"]
