"""No command replaces its input, a file that it did not make, or another source's results."""

import resource
import shutil
import signal

import av
import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from handwire import Frame, HandwireError, Result, models
from handwire.batch.plan import plan
from handwire.batch.work import JobRunner
from handwire.cli import app, rebuild
from handwire.exports.overlay import OverlayVideo
from handwire.models.store import save_model
from handwire.support.signed_png import is_signed, write_png
from helpers import json_lines, refusal, write_video

ALL = ["masks", "csv", "coco", "overlay"]


@pytest.fixture(scope="module")
def runner():
    opened = JobRunner(has_spare_cores=False)
    yield opened
    opened.close()


@pytest.fixture
def process(runner):
    def run(*sources, out, outputs=()):
        jobs = plan(list(map(str, sources)), {"backend": "cpu"}, out, outputs)
        return list(map(runner.do, jobs))

    return run


def video(path, frames):
    path.parent.mkdir(exist_ok=True)
    return write_video(path, [np.full((36, 64, 3), 9 * frames, np.uint8)] * frames)


def contents(folder):
    files = (path for path in folder.rglob("*") if ".handwire" not in path.parts)
    return {path: path.read_bytes() for path in files if path.is_file()}


def frames_in(path):
    return len(path.read_text().splitlines())


@pytest.mark.parametrize(
    "name",
    ["walk.jsonl", "walk.csv", "walk.coco.json", "walk.overlay.mp4", "walk/000001.png", "walk"],
)
def test_process_leaves_a_users_file_alone(process, tmp_path, name):
    walk = video(tmp_path / "walk.mp4", 2)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    [outcome] = process(walk, out=tmp_path, outputs=ALL)
    assert str(tmp_path / name) in outcome.error
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["walk.csv", "walk/000001.png"])
def test_an_output_that_the_user_has_edited_is_theirs(runner, process, tmp_path, name):
    walk, out = video(tmp_path / "walk.mp4", 2), tmp_path / "out"
    process(walk, out=out, outputs=ALL)
    if name.endswith("png"):
        cv2.imwrite(out / name, np.ones((36, 64), np.uint8))
    else:
        (out / name).write_text((out / name).read_text() + "a note")
    before = contents(out)
    [job] = plan([str(walk)], {"backend": "cpu", "smooth": False}, out, ALL)
    assert name in runner.do(job).error
    assert contents(out) == before


def test_sources_with_one_name_keep_their_own_results(process, tmp_path):
    monday, tuesday = video(tmp_path / "mon/GX01.MP4", 2), video(tmp_path / "tue/GX01.MP4", 3)
    out = tmp_path / "out"
    assert process(tmp_path / "typo/GX01.MP4", out=out)[0].error
    process(monday, out=out, outputs=["csv"])
    process(tuesday, out=out)
    assert [(each.job.name, each.reused) for each in process(tuesday, monday, out=out)] == [
        ("GX01-2", 3),
        ("GX01", 2),
    ]

    shutil.copy(tuesday, monday)  # as when another memory card is mounted at the same place
    process(monday, out=out)
    assert (frames_in(out / "GX01.jsonl"), frames_in(out / "GX01.earlier-1.jsonl")) == (3, 2)
    assert [path.name for path in out.glob("*.csv")] == ["GX01.earlier-1.csv"]


def test_a_new_shipped_model_renews_every_output(process, tmp_path, monkeypatch):
    walk, out = video(tmp_path / "walk.mp4", 2), tmp_path / "out"
    process(walk, out=out, outputs=["csv"])
    written = (out / "walk.csv").stat().st_ino
    assert process(walk, out=out)[0].reused == 2
    (tmp_path / "color.npz").write_text("another")
    monkeypatch.setattr(models, "SHIPPED_FOLDER", tmp_path)
    assert process(walk, out=out)[0].reused == 0
    assert (out / "walk.csv").stat().st_ino != written


def test_an_overlay_that_is_also_a_source_stays(process, tmp_path):
    walk = video(tmp_path / "walk.mp4", 2)
    process(walk, out=tmp_path, outputs=["overlay"])
    walk.touch()
    first, _ = process(walk, tmp_path / "walk.overlay.mp4", out=tmp_path, outputs=["overlay"])
    assert "this command reads it" in first.error


def test_a_folder_of_videos_is_that_many_sources_and_no_name_leads_out(process, tmp_path):
    for name, frames in (("a.MP4", 2), ("b.mkv", 3)):
        video(tmp_path / "day" / name, frames)
    cv2.imwrite(tmp_path / "day/a.jpg", np.zeros((9, 9), np.uint8))  # a thumbnail
    dots = shutil.copy(tmp_path / "day/a.MP4", tmp_path / "...")
    outcomes = process(tmp_path / "day", dots, out=tmp_path / "out", outputs=["masks"])
    assert [(each.job.name, each.frames) for each in outcomes] == [
        ("a", 2),
        ("b", 3),
        ("source", 2),
    ]
    assert not list(tmp_path.glob("*.png"))


def test_names_stay_text_in_a_spreadsheet(process, tmp_path):
    cv2.imwrite(tmp_path / "=1+1.png", np.zeros((9, 9, 3), np.uint8))
    process(tmp_path / "=1+1.png", out=tmp_path / "out", outputs=["csv"])
    assert (tmp_path / "out/=1+1.csv").read_text().endswith(",'=1+1,'=1+1.png\n")


def test_a_killed_overlay_is_in_plain_sight_and_goes_with_the_next_run(process, start, tmp_path):
    walk, out = video(tmp_path / "walk.mp4", 4), tmp_path / "out"
    faults = "before_each_frame(lambda frame: frame.index == 3 and os.kill(os.getpid(), 9))"
    assert start("process", walk, "--out", out, "--overlay", faults=faults).wait() == -9
    assert (out / "walk.overlay.mp4.partial").exists()
    process(walk, out=out)
    assert list(contents(out)) == [out / "walk.jsonl"]


def test_a_full_disk_names_the_file(tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    line = refusal("process", "generated:40", "--out", tmp_path, preexec_fn=limit_files)
    assert "generated.jsonl.partial: File too large" in line
    assert json_lines((tmp_path / "generated.jsonl.partial").read_text().rpartition("\n")[0])


def test_an_overlay_survives_any_jump_in_time(tmp_path):
    with (tmp_path / "jumps.mp4").open("wb") as file:
        overlay = OverlayVideo(file)
        for time_s in (5, 5.5, 2e9, 2e9, 1, 2):
            frame = Frame(np.zeros((36, 64, 3), np.uint8), time_s=time_s)
            overlay.add(frame, Result(0, time_s, frame.size, []))
        overlay.close()
    with av.open(str(tmp_path / "jumps.mp4")) as container:
        times_s = [frame.time for frame in container.decode()]
    assert times_s == pytest.approx([0, 0.5, 10.5, 10.5, 10.5, 11.5], abs=1e-3)


def test_models_and_pictures_replace_only_their_own_kind(
    dataset, tmp_path, color_model, pose_model
):
    me, notes, mask = video(tmp_path / "me.mp4", 2), tmp_path / "notes.txt", dataset / "masks/0.png"
    notes.write_text("mine")
    save_model(color_model, base := tmp_path / "base.npz")
    save_model(color_model, base)  # its own kind may be replaced
    save_model(pose_model, pose := tmp_path / "pose.npz")
    shutil.copy(mask, tmp_path / "new.before-after.png")
    before = contents(tmp_path)
    for command in [
        ["calibrate", me, "-o", me],
        ["calibrate", me, "-o", base, "--base", base],
        ["calibrate", me, "-o", tmp_path / "new"],
        ["train", "color", dataset, "-o", notes],
        ["train", "color", dataset, "-o", pose],
        ["eval", dataset, "--worst", mask],
        ["eval", dataset, "--curve", notes],
    ]:
        with pytest.raises(HandwireError, match="choose another name"):
            CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False)
    assert contents(tmp_path) == before


def test_a_picture_is_ours_until_someone_paints_on_it(tmp_path):
    path = tmp_path / "worst.png"
    for shade in (1, 2):
        write_png(path, np.full((9, 9, 3), shade, np.uint8))
    assert cv2.imread(path).min() == 2
    png = path.read_bytes()
    path.write_bytes(
        cv2.imencode(".png", np.zeros((9, 9), np.uint8))[1].tobytes()[:-12] + png[-50:]
    )
    assert not is_signed(path)


def test_a_model_for_scoring_is_never_shipped(tmp_path):
    paths = [tmp_path, tmp_path / "start.npz", rebuild.shipped_path(rebuild.ColorModel)]
    options = ["--checkpoint", str(tmp_path / "run.pt"), "--without", "A"]
    finished = CliRunner().invoke(rebuild.app, ["color", *map(str, paths), *options])
    assert finished.exit_code == 2
    assert "must not be shipped" in finished.output
