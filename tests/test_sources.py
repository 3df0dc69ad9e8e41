import av
import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from handwire import Frame, HandwireError, open_source
from handwire.sources.address import locate, unique_names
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
    assert [each.file_name for each in stills] == ["F1.bmp", "f2.PNG", "f10.png"]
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
    assert list(unique_names(["generated:1"] * 2)) == ["generated", "generated-2"]


CODINGS = {
    "10-bit HEVC.mov": ("libx265", "yuv420p10le", {"x265-params": "log-level=none:crf=12"}),
    "odd size.mkv": ("libx264", "yuv444p", {"crf": "12"}),
    "full range.avi": ("mjpeg", "yuvj420p", {"qmax": "2"}),
    "alpha.mov": ("png", "rgba", {}),
}


@pytest.mark.parametrize("name", CODINGS)
def test_videos_as_cameras_and_editors_save_them(tmp_path, scene, name):
    bgr = scene.color(0.0)[0][: 181 if "odd" in name else 180, : 321 if "odd" in name else 320]
    path = write_video(tmp_path / name, [bgr.copy()] * 3, coding=CODINGS[name])
    frames = list(open_source(path).frames())
    assert len(frames) == 3
    assert cv2.absdiff(frames[2].color, bgr).mean() < 3


def test_high_definition_colours_are_read_by_their_own_matrix(tmp_path):
    red = np.full((32, 32, 3), (30, 40, 200), np.uint8)
    with av.open(str(tmp_path / "hd.mp4"), "w") as container:
        stream = container.add_stream("libx264", 30, {"colorspace": "bt709"}, width=32, height=32)
        frame = av.VideoFrame.from_ndarray(red, "bgr24")
        container.mux(stream.encode(frame.reformat(format="yuv420p", dst_colorspace="ITU709")))
        container.mux(stream.encode())
    assert cv2.absdiff(open_source(tmp_path / "hd.mp4").sample.color, red).max() <= 4


def test_a_matroska_file_cut_short_is_an_error(tmp_path, scene):
    images = [cv2.resize(scene.color(index / 30)[0], (160, 90)) for index in range(120)]
    path = write_video(tmp_path / "cut.mkv", images)
    assert len(list(open_source(path).frames())) == 120
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(HandwireError, match="cut short"):
        list(open_source(path).frames())


def test_a_video_over_the_size_limit_is_refused(tmp_path):
    path = write_video(tmp_path / "wide.mp4", [np.zeros((16, 8208, 3), np.uint8)])
    with pytest.raises(HandwireError, match="8208x16"):
        open_source(path)
    with pytest.raises(HandwireError, match="9000x9000"):
        open_source("0,9000x9000")


def test_images_with_alpha_or_an_exif_rotation(tmp_path, scene):
    bgr = scene.color(0.0)[0]
    Image.fromarray(bgr[..., ::-1]).convert("RGBA").save(tmp_path / "1 é.png")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(bgr[..., ::-1])).save(tmp_path / "2.JPG", exif=exif, quality=95)
    assert [cv2.absdiff(f.color, bgr).mean() < 3 for f in open_source(tmp_path).frames()] == [1, 1]


def test_a_pupil_recording_has_pupils_times_unless_they_were_lost(tmp_path, scene):
    for part in ("world", "world_001"):
        write_video(tmp_path / f"{part}.mp4", [scene.color(0.0)[0]] * 2, [0, 40])
    np.save(tmp_path / "world_timestamps.npy", [70.5, 70.6])
    np.save(tmp_path / "world_001_timestamps.npy", [90.0])
    frames = list(open_source(tmp_path).frames())
    assert [frame.index for frame in frames] == [0, 1, 2, 3]
    assert [frame.time_s for frame in frames] == pytest.approx([70.5, 70.6, 90, 90.04])
    (tmp_path / "world_timestamps.npy").unlink()
    assert [frame.time_s for frame in open_source(tmp_path).frames()][:2] == [0, 0.04]


def test_source_strings(tmp_path, monkeypatch):
    assert (locate("2,1280x720,60fps").size, locate("2, 60FPS").fps) == ((1280, 720), 60)
    assert locate("realsense:0123,Depth").images == "depth"
    assert locate("pupil:lab.local").target == "lab.local:50020"
    assert locate("rtsp://me:p@ss@[::1]:8554/a,b").label == "rtsp://[::1]:8554"
    with pytest.raises(HandwireError, match="'720p' means nothing here; it takes 1280x720, 30fps"):
        locate("0,720p")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "0").mkdir()
    assert locate("0").kind == "path"


@pytest.mark.parametrize("time_s", [float("nan"), float("inf")])
def test_a_frames_time_is_finite(time_s):
    with pytest.raises(HandwireError, match=f"time cannot be {time_s}"):
        Frame(np.zeros((4, 4, 3), np.uint8), time_s=time_s)
