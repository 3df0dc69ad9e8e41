import csv
import json

import av
import cv2
import numpy as np
import pytest

from helpers import refusal, succeed

FPS = 10


def write_results(path, seconds, left=(), right=(), **keys):
    """The left hand is always in view, and the right while it touches. Spans are in seconds."""

    def line(time_s):
        touches = [any(start <= time_s < end for start, end in spans) for spans in (left, right)]
        hands = [{"side": "left", "confidence": 0.9, "contact": 0.9 if touches[0] else 0.1}]
        hands += [{"side": "right", "confidence": 0.9, "contact": 0.9}] * touches[1]
        return json.dumps({"time": time_s, "hands": hands, **keys}) + "\n"

    path.write_text("".join(line(index / FPS) for index in range(seconds * FPS)))
    return path


def measures(out):
    with (out / "use.csv").open() as file:
        rows = csv.DictReader(file)
        return {
            (r["file"], r["side"], r["measure"]): r["value"] and float(r["value"]) for r in rows
        }


def test_chapters_join_into_one_timeline(tmp_path):
    write_results(tmp_path / "GX010007.jsonl", 10, left=[(2, 4), (4.5, 5), (8, 10)], right=[(3, 7)])
    write_results(
        tmp_path / "GX020007.jsonl", 10, left=[(0, 1), (6, 6.2)], brightness=0, sharpness=1
    )
    write_results(tmp_path / "GX010008.jsonl", 5)
    succeed("report", tmp_path, "--out", tmp_path / "out")
    found = measures(tmp_path / "out")
    assert list(dict.fromkeys(name for name, *_ in found))[1] == "GX020007.jsonl"
    assert {key[1:]: value for key, value in found.items() if not key[0]} == pytest.approx(
        {
            ("both", "recorded_s"): 25,
            ("left", "in_view_s"): 25,
            ("right", "in_view_s"): 4,
            ("left", "contact_s"): 5.7,
            ("right", "contact_s"): 4,
            ("left", "bouts"): 2,  # the second runs on into the next file
            ("right", "bouts"): 1,
            ("left", "mean_bout_s"): 3,
            ("right", "mean_bout_s"): 4,
            ("left", "one_handed_s"): 4.2,
            ("right", "one_handed_s"): 2.5,
            ("both", "two_handed_s"): 1.5,
            ("both", "use_ratio"): 5.7 / 4,
        }
    )
    assert (tmp_path / "out/check.csv").read_text().splitlines()[1:] == [
        "GX020007.jsonl,0.0,10.0,dark"
    ]


def test_videos_are_placed_by_their_clocks_and_names_stay_text(tmp_path, scene, page):
    (tmp_path / "day").mkdir()
    names = ["<img src=x onerror=alert(1)>.mp4", "=cmd().mp4"]
    blurred = cv2.blur(scene.color(0.0)[0], (25, 25)) // 8
    for name, hour, bgr in zip(names, (14, 9), (scene.color(0.0)[0], blurred), strict=True):
        with av.open(str(tmp_path / "day" / name), "w") as video:
            video.metadata["creation_time"] = f"2026-03-01T{hour:02d}:00:00Z"
            stream = video.add_stream("libx264", FPS, width=640, height=360)
            for frame in [av.VideoFrame.from_ndarray(bgr, "bgr24") for _ in range(4)] + [None]:
                video.mux(stream.encode(frame))
    succeed("report", tmp_path / "day", "--out", tmp_path)
    assert next(iter(measures(tmp_path)))[0] == "'=cmd().mp4"
    page.set_content((tmp_path / "report.html").read_text())
    assert page.locator("#use tbody th").all_text_contents() == [*names[::-1], "Total"]
    assert page.locator(".ticks span").first.text_content() == "01 Mar 09:00:00"
    assert "dark" in page.text_content("#check")
    assert page.locator("img").count() == 0
    succeed("report", tmp_path / "day", "--out", tmp_path, "--thumbnails")
    assert "data:image/jpeg" in (tmp_path / "report.html").read_text()


def test_what_cannot_be_known_is_empty_and_nothing_is_lost(tmp_path):
    results = tmp_path / "masks.jsonl"
    line = {"hands": [{"side": "left", "confidence": 1}]}
    results.write_text(
        "".join(json.dumps(line | {"time": t}) + "\n" for t in np.r_[0.0:3, 900:902])
    )
    succeed("report", results, "--out", tmp_path)
    found = measures(tmp_path)
    assert (found["", "left", "in_view_s"], found["", "left", "contact_s"]) == (5, "")
    (tmp_path / "use.csv").write_text("my notes")
    assert "use.csv" in refusal("report", results, "--out", tmp_path)
    results.write_text(results.read_text() + "{}\n")
    assert "masks.jsonl: line 6" in refusal("report", results, "--out", tmp_path / "new")


def test_each_file_counts_once_under_a_name_of_its_own(tmp_path):
    for day, seconds in (("monday", 2), ("tuesday", 3)):
        (tmp_path / day).mkdir()
        write_results(tmp_path / day / "GX010001.jsonl", seconds)
    (tmp_path / "monday/GX010001.ros2.mcap").write_text("an export of those results")
    inputs = ["monday", "tuesday", "tuesday/../monday/GX010001.jsonl"]
    succeed("report", *inputs, "--out", "out", cwd=tmp_path)
    found = measures(tmp_path / "out")
    assert {key[0]: value for key, value in found.items() if key[2] == "recorded_s"} == {
        "monday/GX010001.jsonl": 2,
        "tuesday/GX010001.jsonl": 3,
        "": 5,
    }
    (tmp_path / "card/DCIM").mkdir(parents=True)
    write_results(tmp_path / "card/DCIM/a.jsonl", 1)
    assert "such as card/DCIM" in refusal("report", "card", "--out", "out", cwd=tmp_path)
    write_results(tmp_path / "tuesday/GX020001.jsonl.partial", 1)
    assert "unfinished" in refusal("report", *inputs, "--out", "out", cwd=tmp_path)


def test_a_file_with_no_clock_leaves_the_others_at_their_times(tmp_path, page):
    noon_s = 1_772_366_400  # on 1 March 2026
    write_results(tmp_path / "a.jsonl", 4)
    write_results(tmp_path / "b.jsonl", 4, start_time=noon_s + 86_400)
    write_results(tmp_path / "c.jsonl", 4, start_time=noon_s + 60)
    write_results(tmp_path / "d.jsonl", 4, start_time=noon_s, brightness=0.5, sharpness=0.5)
    succeed("report", tmp_path, "--out", tmp_path)
    page.set_content((tmp_path / "report.html").read_text())
    assert [name[0] for name in page.locator("#use tbody th").all_text_contents()] == [*"dcbaT"]
    starts = page.locator(".ticks span:first-child").all_text_contents()
    assert starts == ["01 Mar 12:00:00", "02 Mar 12:00:00", "0:00:00"]
    assert "not known for: c.jsonl, b.jsonl, a.jsonl." in page.text_content("body")


def test_doubtful_stretches_are_flagged_and_sparse_frames_are_refused(tmp_path):
    def write(step_s):
        hands = [(0.9, 0.9), (0.6, 0.1), (0.9, 0.55)]
        lines = [
            {"time": index * step_s, "hands": [{"side": "left", "confidence": c, "contact": t}]}
            for index, (c, t) in enumerate(np.repeat(hands, 5, axis=0).tolist())
        ]
        (tmp_path / "a.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))

    write(1.0)
    succeed("report", tmp_path, "--out", tmp_path)
    assert (tmp_path / "check.csv").read_text().splitlines()[1:] == [
        "a.jsonl,5.0,10.0,low confidence",
        "a.jsonl,10.0,15.0,contact unsure",
    ]
    write(10.0)
    assert "too sparse" in refusal("report", tmp_path, "--out", tmp_path)
