import cv2
import numpy as np
import pytest

from handwire import HandwireError, open_source
from handwire.sources import by_unique_name
from helpers import write_video


def test_video_keeps_its_own_times_and_rotation(tmp_path, scene):
    bgr = scene.color(0.0)[0]
    path = write_video(tmp_path / "phone: é.MP4", [bgr] * 4, [0, 20, 90, 500], rotation=90)
    frames = list(open_source(path).frames())
    assert [frame.time_s for frame in frames] == pytest.approx([0, 0.02, 0.09, 0.5])
    assert cv2.absdiff(frames[0].color, np.rot90(bgr)).mean() < 4


@pytest.mark.parametrize("kept", [0.5, 0.9])
def test_a_video_cut_short_is_an_error(tmp_path, scene, kept):
    images = [scene.color(index / 30)[0] for index in range(40)]
    path = write_video(tmp_path / "cut.mp4", images, movflags="faststart")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(HandwireError, match=r"cut\.mp4: .*after \d+ frames"):
        list(open_source(path).frames())


def test_a_folder_is_stills_in_natural_order(tmp_path):
    for name, shade in [("f10.png", 10), ("f2.PNG", 2), ("F1.bmp", 1)]:
        cv2.imwrite(str(tmp_path / name), np.full((4, 6), shade, np.uint8))
    (tmp_path / "notes.txt").write_text("stray")
    (tmp_path / "._f2.png").write_text("stray")
    stills = list(open_source(tmp_path).frames())
    assert [(each.color[0, 0, 0], each.still) for each in stills] == [(1, 1), (2, 1), (10, 1)]
    video = list(open_source(tmp_path, fps=4).frames())
    assert [(each.time_s, each.still) for each in video] == [(0, 0), (0.25, 0), (0.5, 0)]


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("absent.mp4", None, "no such file"),
        ("empty.mp4", b"", "empty"),
        ("empty.png", b"", "empty"),
        ("junk.mp4", b"junk" * 999, "not a video"),
        ("junk.jpg", b"junk" * 999, "not an image"),
        ("notes.txt", b"some notes\n" * 999, "text file"),
        (
            "cut.png",
            cv2.imencode(".png", np.eye(99, dtype=np.uint8))[1].tobytes()[:90],
            "truncated",
        ),
        ("wide.png", cv2.imencode(".png", np.zeros((1, 9000), np.uint8))[1].tobytes(), "9000x1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_source_is_named_with_its_cause(tmp_path, name, contents, cause):
    if contents is not None:
        (tmp_path / name).write_bytes(contents)
    with pytest.raises(HandwireError, match=f"{name}: .*{cause}"):
        open_source(tmp_path / name)


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(HandwireError, match="no images"):
        open_source(tmp_path)


def test_sources_with_one_stem_get_different_names():
    assert list(by_unique_name([open_source("generated:1")] * 2)) == ["generated", "generated-2"]
