import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import av
import cv2
import numpy as np
import psutil
import pytest
from pycocotools.coco import COCO

from handwire import Tracker, open_source
from handwire.bench.timing import resized
from handwire.estimators.depth.model import PoseModel
from handwire.exports.rows import FRAME_COLUMNS
from handwire.models.store import shipped_model
from helpers import eventually, free_port, json_lines, refusal, run, succeed, write_video


@pytest.fixture(scope="module")
def clip(tmp_path_factory, scene):
    """The hands leave now and then, so that ids move on."""
    shown = [cv2.resize(scene.color(index / 30)[0], (320, 180)) for index in range(70)]
    images = (shown + [np.zeros_like(shown[0])] * 30) * 5
    return write_video(tmp_path_factory.mktemp("batch") / "clip.mp4", images)


@pytest.fixture(scope="module")
def short(tmp_path_factory, scene):
    images = [scene.color(index / 30)[0] for index in range(4)]
    return write_video(tmp_path_factory.mktemp("batch") / "clip.mp4", images)


def test_many_files_with_one_stem_and_a_bad_one(short, tmp_path, scene):
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad/clip.mp4").write_text("junk")
    other, out = write_video(tmp_path / "clip.mkv", [scene.color(0.0)[0]] * 2), tmp_path / "out"
    command = ["process", short, tmp_path / "bad/clip.mp4", other, "--out", out, "--jobs", 2]
    finished = run(*command)
    assert finished.returncode == 1
    assert "bad/clip.mp4: not a video" in finished.stderr
    lengths = {path.name: len(path.read_text().splitlines()) for path in out.glob("*.jsonl")}
    assert lengths == {"clip.jsonl": 4, "clip-3.jsonl": 2}

    write_video(other, [scene.color(0.0)[0]] * 3)
    shutil.copy(short, tmp_path / "bad/clip.mp4")
    assert sorted(line.rpartition("/")[2] for line in succeed(*command).splitlines()) == [
        "clip-2.jsonl: 4 frames",
        "clip-3.jsonl: 3 frames",
        "clip.jsonl: 4 frames, 4 from an earlier run",
    ]
    assert "earlier" not in succeed("process", short, "--out", out, "--mirrored")


def test_an_interrupted_run_resumes_to_the_same_files(clip, start, tmp_path):
    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    outputs = ["--masks", "--coco", "--csv"]
    succeed("process", clip, "--out", whole, *outputs)
    faults = "before_each_frame(lambda frame: frame.index == 440 and os.kill(os.getpid(), 9))"
    assert start("process", clip, "--out", resumed, *outputs, faults=faults).wait() == -9
    assert not (resumed / "clip.jsonl").exists()
    with (resumed / "clip.jsonl.partial").open("a") as file:
        file.write('{"frame":')
    printed = succeed("process", clip, "--out", resumed, *outputs)
    assert 400 < int(printed.split(", ")[1].split()[0]) <= 440
    for path in whole.glob("clip*"):
        for file in path.iterdir() if path.is_dir() else [path]:
            assert file.read_bytes() == (resumed / file.relative_to(whole)).read_bytes(), file
    assert json_lines((resumed / "clip.jsonl").read_text())[450]["hands"][0]["id"] > 8


def test_workers_go_with_their_parent_and_a_crash_costs_one_file(clip, short, start, tmp_path):
    def workers(parent):
        everyone = psutil.process_iter(["ppid", "cmdline"])
        children = [each for each in everyone if each.info["ppid"] == parent.pid]
        return [each for each in children if "spawn_main" in str(each.info["cmdline"])]

    parent = start("process", "generated:", "generated:", short, "--out", tmp_path, "--jobs", 2)
    eventually((tmp_path / "generated-2.jsonl.partial").exists, 90)
    workers(parent)[0].kill()
    assert "generated:: its worker crashed" in parent.stderr.readline()
    assert "clip.jsonl: 4 frames" in parent.stdout.readline()
    left = workers(parent)
    parent.kill()
    assert left
    parent.communicate(timeout=30)  # its workers hold its pipes open for as long as they live


def test_csv_coco_and_overlay_agree_with_the_lines(tmp_path):
    succeed(
        "process", "generated-both:3", "--out", tmp_path, "--masks", "--csv", "--coco", "--overlay"
    )
    results = json_lines((tmp_path / "generated-both.jsonl").read_text())
    with (tmp_path / "generated-both.csv").open() as file:
        rows = list(csv.DictReader(file))
    right = results[2]["hands"][1]
    assert (len(rows), rows[5]["frame"], rows[5]["side"]) == (6, "2", "right")
    assert float(rows[5]["joint_index_tip_z"]) == right["joints"][8][2]
    assert float(rows[5]["centre_y"]) == right["centre"][1]

    coco = COCO(tmp_path / "generated-both.coco.json")
    assert (len(coco.imgs), len(coco.anns)) == (3, 6)
    for found in coco.anns.values():
        mask = cv2.imread(tmp_path / f"generated-both/{found['image_id']:06d}.png", 0)
        assert np.array_equal(coco.annToMask(found), mask == found["category_id"])
        assert found["area"] == np.count_nonzero(mask == found["category_id"])

    assert coco.imgs[2]["file_name"] == "generated-both_000002.jpg"
    assert found["keypoints"][24:26] == right["keypoints"][8]

    with av.open(str(tmp_path / "generated-both.overlay.mp4")) as video:
        frames = list(video.decode())
    assert [frame.time for frame in frames] == pytest.approx([0, 1 / 30, 2 / 30], abs=1e-3)
    picture = frames[2].to_ndarray(format="bgr24").astype(int)
    blueness = picture[..., 0] - picture[..., 2]
    assert np.median(blueness[mask == 1]) > 0 > np.median(blueness[mask == 2])


def test_a_frame_with_no_hand_keeps_its_row_and_odd_sizes_get_a_video(tmp_path):
    cv2.imwrite(tmp_path / "dark.png", np.zeros((31, 45, 3), np.uint8))
    succeed("process", tmp_path / "dark.png", "--out", tmp_path, "--csv", "--coco", "--overlay")
    with (tmp_path / "dark.csv").open() as file:
        [row] = csv.DictReader(file)
    filled = {key: cell for key, cell in row.items() if cell}
    assert (
        filled.items()
        >= {"frame": "0", "time": "0.0", "source": "dark", "file": "dark.png"}.items()
    )
    assert filled.keys() <= {"frame", "time", *FRAME_COLUMNS}
    coco = json.loads((tmp_path / "dark.coco.json").read_text())
    assert (coco["images"][0]["file_name"], coco["annotations"]) == ("dark.png", [])
    assert json.loads((tmp_path / "dark.jsonl").read_text())["file"] == "dark.png"


def test_sources_are_never_written_over(dataset):
    before = (dataset / "frames/0.png").read_bytes()
    assert "among the images" in refusal("process", dataset / "frames", "--out", dataset, "--masks")
    assert (dataset / "frames/0.png").read_bytes() == before
    assert "use `serve` and `record`" in refusal("process", "push:a", "--out", dataset)


def test_a_cluster_gives_the_same_files(short, tmp_path):
    scheduler = f"tcp://127.0.0.1:{free_port()}"
    dask, options = [sys.executable, "-m", "dask"], ["--no-dashboard", "--host", "127.0.0.1"]
    worker = [*dask, "worker", scheduler, *options, "--nthreads", "1", "--no-nanny"]
    port = ["--port", scheduler.rpartition(":")[2], "--dashboard-address", "127.0.0.1:0"]
    commands = [[*dask, "scheduler", *options, *port], worker, worker]
    cluster = [subprocess.Popen(each, stderr=subprocess.PIPE, text=True) for each in commands]
    try:
        for each in cluster[1:]:
            assert any("Registered to" in line for line in each.stderr)
        shutil.copy(short, tmp_path / "relative.mp4")
        sources = [short, "relative.mp4", "absent.mp4", "generated:5"]
        finished = run("process", *sources, "--out", "far", "--cluster", scheduler, cwd=tmp_path)
        used = [
            any("numba" in part.path for part in psutil.Process(each.pid).memory_maps())
            for each in cluster[1:]
        ]
    finally:
        for each in cluster:
            each.kill()
            each.communicate()
    assert (finished.returncode, used) == (1, [True, True])
    assert "absent.mp4: no such file" in finished.stderr
    succeed("process", short, "--out", tmp_path / "near")
    for name in ("clip", "relative"):
        assert (tmp_path / f"far/{name}.jsonl").read_text() == (
            tmp_path / "near/clip.jsonl"
        ).read_text()


@pytest.mark.parametrize("options", [{}, {"method": "paper"}, {"is_calibrated": True}])
def test_a_batch_gives_what_its_frames_give_one_by_one(options, color_model):
    frames = list(open_source("generated-both:12").frames())
    frames[3:9] = [resized(replace(frame, depth_mm=None), (320, 180)) for frame in frames[3:9]]
    frames[5], frames[10] = replace(frames[5], still=True), replace(frames[10], color=None)
    model = replace(color_model, is_calibrated="is_calibrated" in options)
    with Tracker(
        [model, shipped_model(PoseModel)], backend="cpu", method=options.get("method", "default")
    ) as tracker:
        singly = [tracker.process(frame).to_dict() for frame in frames]
        tracker.reset()
        assert [result.to_dict() for result in tracker.process_batch(frames)] == singly


def test_the_frames_before_the_damage_are_kept(dataset, tmp_path):
    (dataset / "frames/2.png").write_text("junk")
    assert "2.png" in refusal("process", dataset / "frames", "--out", tmp_path)
    assert len(json_lines((tmp_path / "frames.jsonl.partial").read_text())) == 2
