"""Exports are read back with other readers, and compared with the results that they came from."""

import subprocess
import sys

import numpy as np
import pyarrow.parquet
import pytest
from mcap.reader import make_reader
from mcap_protobuf.decoder import DecoderFactory
from rosbags.highlevel import AnyReader

from helpers import json_lines, succeed

SOURCE = "generated:3"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    succeed("process", SOURCE, "--out", folder)
    return next(folder.glob("*.jsonl"))


def hands_in(results):
    hands = [
        hand
        for line in json_lines(results.read_text())
        for hand in line["hands"]
        if "angles" in hand
    ]
    assert hands
    return hands


def test_parquet_has_integer_ids_and_angles(results, tmp_path):
    succeed("export", results, "--to", "parquet", "-o", tmp_path / "hands.parquet")
    table = pyarrow.parquet.read_table(tmp_path / "hands.parquet")
    assert pyarrow.types.is_integer(table["id"].type)
    spreads = table["angle_thumb_cmc_spread"].drop_null().to_pylist()
    assert spreads == pytest.approx([hand["angles"][0] for hand in hands_in(results)])


def test_a_ros_bag_has_standard_types_and_the_angles(results, tmp_path):
    succeed("export", results, "--to", "ros2", "--images", SOURCE, "-o", tmp_path / "bag.mcap")
    with AnyReader([tmp_path / "bag.mcap"]) as bag:
        read = [(c.msgtype, bag.deserialize(raw, c.msgtype)) for c, _, raw in bag.messages()]
    packages = {kind.split("/")[0] for kind, _ in read}
    assert packages == {"sensor_msgs", "visualization_msgs", "tf2_msgs"}
    angles = np.concatenate([each.position for kind, each in read if kind.endswith("JointState")])
    assert angles == pytest.approx(np.concatenate([hand["angles"] for hand in hands_in(results)]))


def test_foxglove_gets_a_scene_and_annotated_images(results, tmp_path):
    succeed("export", results, "--to", "foxglove", "--images", SOURCE, "-o", tmp_path / "f.mcap")
    with (tmp_path / "f.mcap").open("rb") as file:
        reader = make_reader(file, decoder_factories=[DecoderFactory()])
        read = {schema.name: body for schema, _, _, body in reader.iter_decoded_messages()}
    assert {"foxglove.CompressedImage", "foxglove.ImageAnnotations"} <= set(read)
    assert read["foxglove.SceneUpdate"].entities


def test_rerun_reads_its_file(results, tmp_path):
    chunk = pytest.importorskip("rerun.chunk")
    succeed("export", results, "--to", "rerun", "--images", SOURCE, "-o", tmp_path / "hands.rrd")
    paths = {str(each.entity_path) for each in chunk.RrdReader(tmp_path / "hands.rrd").stream()}
    assert any("left" in path for path in paths) and any("right" in path for path in paths)


def test_the_library_runs_without_unix_modules():
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["pwd", "grp", "termios", "resource"]))
import handwire.batch.work
from handwire import Tracker, open_source
with Tracker(backend="cpu") as tracker:
    assert tracker.process(next(open_source("{SOURCE}").frames())).hands
"""
    subprocess.run([sys.executable, "-c", program], check=True)
