import av
import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from handwire import Frame, HandwireError, open_source
from handwire.sources.address import locate, unique_names
from helpers import H264, write_video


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


MJPEG, VP8 = ("mjpeg", "yuvj420p", {}), ("libvpx", "yuv420p", {"deadline": "realtime"})


@pytest.fixture(scope="module")
def noisy():
    """Small frames that compress badly, so that a part of a file holds a known share of them."""
    return list(np.random.default_rng(0).integers(0, 256, (60, 48, 64, 3), np.uint8))


@pytest.mark.parametrize("place", [0.45, 0.85])
@pytest.mark.parametrize(
    ("name", "coding", "options"),
    [
        ("a.avi", MJPEG, {}),
        ("a.mkv", MJPEG, {}),
        ("a.mov", MJPEG, {}),
        ("a.webm", VP8, {"cluster_time_limit": "300"}),
        ("browser.webm", VP8, {"live": "1"}),
        ("a.flv", H264, {}),
        ("a.ts", H264, {}),
    ],
)
def test_frames_are_never_lost_silently(tmp_path, noisy, name, coding, options, place):
    with_a_pause = [33 * index + 1500 * (index > 9) for index in range(60)]
    path = write_video(tmp_path / name, noisy, with_a_pause, coding=coding, **options)
    assert len(list(open_source(path).frames())) == 60
    contents = bytearray(path.read_bytes())
    size = contents.rindex(b"idx1") if name == "a.avi" else len(contents)  # without its index
    start, length = int(place * size), size // 12
    contents[start : start + length] = bytes(length)
    path.write_bytes(contents)
    with pytest.raises(HandwireError, match=rf"{name}: .*damaged.* \d+ frames"):
        list(open_source(path).frames())


@pytest.mark.parametrize("flip", [{}, {"hflip": True}, {"vflip": True}], ids=str)
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_display_matrix_turns_and_then_flips(tmp_path, scene, degrees, flip):
    bgr = cv2.resize(scene.color(0.0)[0], (96, 54))
    adjust = lambda stream: stream.set_display_rotation(degrees, **flip)  # noqa: E731
    path = write_video(tmp_path / "a.mov", [bgr], coding=CODINGS["alpha.mov"], adjust=adjust)
    shown = np.rot90(bgr, degrees // 90)
    shown = shown[:: -1 if "vflip" in flip else 1, :: -1 if "hflip" in flip else 1]
    assert np.array_equal(open_source(path).sample.color, shown)


@pytest.mark.parametrize(("aspect", "width"), [("4/3", 128), ("1281/1280", 96)])
def test_pixels_are_made_square(tmp_path, aspect, width):
    coding = ("libx264", "yuv420p", {"aspect": aspect})
    path = write_video(tmp_path / "a.mp4", [np.zeros((72, 96, 3), np.uint8)], 0, 90, coding)
    assert open_source(path).sample.size == (72, width)


@pytest.mark.parametrize(
    ("matrix", "stored"),
    # Skin of (red, green, blue) = (200, 140, 110), by the equations of H.273, in limited range.
    [("YCgCo", (143, 121, 168)), ("bt2020c", (151, 107, 166))],
)
def test_colour_matrices_that_ffmpeg_cannot_convert(tmp_path, matrix, stored):
    planes = np.array([np.full((16, 16), value, np.uint8) for value in stored])
    coding = ("libx264", "yuv444p", {"qp": "0", "x264-params": f"colormatrix={matrix}"})
    frame = av.VideoFrame.from_ndarray(planes, "yuv444p")
    path = write_video(tmp_path / "a.mp4", [frame], coding=coding)
    assert open_source(path).sample.color[8, 8].tolist() == pytest.approx([110, 140, 200], abs=2)


CAMERA = (100, 100, 32, 24)
DEPTH_MM = np.linspace(0, 1500, 48 * 64).reshape(48, 64).astype(np.uint16)


def save_depth(path, values):
    (np.save if path.suffix == ".npy" else cv2.imwrite)(str(path), values)
    return path


@pytest.mark.parametrize("name", ["d.npy", "d.tiff"])
@pytest.mark.parametrize(
    ("dtype", "unit_mm"), [("f4", 1000), ("f8", 1000), ("f4", 1), ("u2", 1), ("i4", 1)]
)
def test_depth_in_metres_or_millimetres(tmp_path, name, dtype, unit_mm):
    values = (DEPTH_MM / unit_mm).astype(dtype)
    if dtype.startswith("f"):
        values[0, :3] = np.nan, np.inf, -1
    save_depth(tmp_path / name, values)
    assert np.array_equal(open_source(tmp_path, intrinsics=CAMERA).sample.depth_mm, DEPTH_MM)


def test_a_far_value_for_no_reading_does_not_hide_the_unit(tmp_path):
    depth_mm = np.where(DEPTH_MM < 500, DEPTH_MM, 32001)
    path = save_depth(tmp_path / "d.npy", depth_mm / 1000)
    assert np.array_equal(open_source(path, intrinsics=CAMERA).sample.depth_mm, depth_mm)


@pytest.mark.parametrize("unit_mm", [10, 1500, 1500 / 255], ids=["cm", "0 to 1", "0 to 255"])
def test_an_unclear_depth_unit_is_asked_for(tmp_path, unit_mm):
    path = save_depth(tmp_path / "d.npy", (DEPTH_MM / unit_mm).astype(np.float32))
    with pytest.raises(HandwireError, match=r"d\.npy: the unit .* unclear.*--depth-unit"):
        open_source(path, intrinsics=CAMERA)
    with pytest.raises(HandwireError, match="nothing in it is 50 mm to 65 m away"):
        open_source(path, intrinsics=CAMERA, depth_unit_mm=0.1)
    if unit_mm <= 1000:
        frame = open_source(path, intrinsics=CAMERA, depth_unit_mm=unit_mm).sample
        assert np.array_equal(frame.depth_mm, DEPTH_MM)


def test_depth_as_a_stack_or_a_video_and_arrays_that_are_not_depth(tmp_path):
    stack = save_depth(tmp_path / "stack.npy", np.stack([0 * DEPTH_MM, DEPTH_MM])[..., None] / 1e3)
    grey = [av.VideoFrame.from_ndarray(each, "gray16le") for each in (0 * DEPTH_MM, DEPTH_MM)]
    video = write_video(tmp_path / "depth.mkv", grey, coding=("ffv1", "gray16le", {}))
    for path in (stack, video):
        _, frame = open_source(path, intrinsics=CAMERA).frames()
        assert np.array_equal(frame.depth_mm, DEPTH_MM)
    for values in (np.zeros((48, 64, 3)), np.zeros(9), DEPTH_MM > 0, np.array([{}])):
        with pytest.raises(HandwireError, match=r"bad\.npy: (depth is|not a NumPy array)"):
            open_source(save_depth(tmp_path / "bad.npy", values), intrinsics=CAMERA)


def test_intrinsics_never_make_colour_depth_and_are_kept_where_they_fit(tmp_path, caplog):
    cv2.imwrite(str(tmp_path / "a.png"), np.zeros((48, 64, 3), np.uint8))
    frame = open_source(tmp_path, intrinsics="100,100,32,24").sample
    assert (list(frame.images), frame.intrinsics) == (["color"], CAMERA)
    clip = write_video(tmp_path / "clip.mp4", [np.zeros((72, 128, 3), np.uint8)] * 2)
    assert [each.intrinsics for each in open_source(clip, intrinsics=CAMERA).frames()] == [None] * 2
    assert caplog.text.count("32,24 is not the centre of a 128x72 picture") == 1


def test_tags_that_are_not_utf_8_and_a_name_like_a_pattern_or_a_url(tmp_path, monkeypatch):
    images = [np.full((32, 32, 3), 9, np.uint8)] * 3
    made = write_video(tmp_path / "a.mkv", images, adjust=lambda s: s.metadata.update(title="cafe"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file:%d.mkv").write_bytes(made.read_bytes().replace(b"cafe", b"caf\xe9"))
    assert len(list(open_source("./file:%d.mkv").frames())) == 3
