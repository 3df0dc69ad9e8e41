import cv2
import numpy as np
import pytest

from handwire import Frame, HandwireError, Tracker, open_source
from handwire.evaluation.color_scores import score_color
from handwire.synthetic.scene import CAMERA, GeneratedExample
from handwire.training.masks.calibration import FRAMES, calibrate, spread_over
from handwire.training.masks.strokes import fill_strokes, read_strokes
from helpers import refusal, succeed, write_video

GLOVES = (200, 90, 30)
PAINT_BGR = {1: (204, 72, 63), 2: (36, 28, 237), 3: (76, 177, 34)}


def f1(model, skin=GLOVES):
    with Tracker(model, backend="cpu") as tracker:
        return score_color(
            tracker, [GeneratedExample(t, skin) for t in (7.0, 8.0, 9.0)]
        ).left_right_f1


def rough_strokes(labels):
    strokes = np.zeros_like(labels)
    for value in (1, 2):
        ends = [(int(np.flatnonzero(labels[y] == value).mean()), y) for y in (250, 350)]
        cv2.line(strokes, *ends, value, 5)
    return cv2.polylines(
        strokes, [np.array([[30, 300], [40, 70], [600, 80], [320, 330]])[:3]], False, 3, 5
    )


def painted(canvas, strokes, paints=PAINT_BGR):
    canvas = canvas.copy()
    for value, color in paints.items():
        canvas[strokes == value] = color
    return canvas


def test_strokes_teach_it_gloves(scene, color_model, tmp_path):
    video = write_video(
        tmp_path / "gloves.mp4", [scene.color(index / 10, GLOVES)[0] for index in range(30)]
    )
    command = ["calibrate", video, "-o", tmp_path / "model", "--strokes", tmp_path / "strokes.png"]
    assert "now holds frame 0" in refusal(*command)
    canvas = cv2.imread(str(tmp_path / "strokes.png"))
    paints = PAINT_BGR | {1: (255, 0, 0)}
    cv2.imwrite(
        str(tmp_path / "strokes.png"), painted(canvas, rough_strokes(scene.color(0)[1]), paints)
    )
    printed = succeed(*command)
    assert "before" in printed
    assert cv2.imread(str(tmp_path / "model.before-after.png")).any()
    assert f1(tmp_path / "model") > max(0.93, f1(color_model))


def test_depth_teaches_it_gloves(scene, color_model):
    frames = [Frame(*scene.render(index / 2, GLOVES)[:2], CAMERA, index) for index in range(4)]
    assert f1(calibrate(frames, color_model)) > max(0.9, f1(color_model))


def test_no_labels_are_needed_for_skin(scene, color_model):
    model = calibrate([Frame(scene.color(time_s)[0]) for time_s in (0, 1, 2)], color_model)
    assert model.is_calibrated
    assert f1(model, (118, 146, 204)) > 0.93


def test_correct_strokes_leave_a_right_mask_alone(scene):
    bgr, labels = scene.color(0)
    assert np.array_equal(fill_strokes(bgr, rough_strokes(labels), labels), labels)


def test_strokes_change_sides_and_remove_a_false_hand(scene):
    bgr, labels = scene.color(0)
    guess = np.uint8([0, 2, 1])[labels]
    guess[55:95, 280:330] = 1  # a background stroke crosses it
    assert np.mean(fill_strokes(bgr, rough_strokes(labels), guess) != labels) < 0.002


def test_painted_sides_are_the_persons_own_in_a_mirror(scene, color_model):
    bgr, labels = (image[:, ::-1].copy() for image in scene.color(0))
    model = calibrate([Frame(bgr)], color_model, (bgr, rough_strokes(labels)), mirrored=True)
    with Tracker(model, mirrored=True, backend="cpu") as tracker:
        assert np.mean(tracker.process(bgr).mask[labels > 0] == labels[labels > 0]) > 0.9


def test_painted_sides_are_obeyed_on_a_camera_that_faces_a_person(data, color_model):
    frames = list(open_source(data / "signing/yes.mkv").frames())
    strokes = np.zeros((480, 640), np.uint8)
    for value, *ends in [(2, (190, 220), (235, 172)), (1, (430, 405), (418, 470))]:
        cv2.line(strokes, *ends, value, 7)
    cv2.line(strokes, (300, 80), (320, 450), 3, 7)
    model = calibrate(frames[::30], color_model, (frames[32].color, strokes))
    with Tracker(model, backend="cpu") as tracker:
        left, right = tracker.process(frames[20]).hands
    assert (left.side, right.side) == ("left", "right")
    assert right.centre[0] < 320 < left.centre[0]


def test_no_foothold_is_an_error_that_names_the_way_out(color_model):
    with pytest.raises(HandwireError, match="--strokes"):
        calibrate([Frame(np.full((90, 160, 3), 80, np.uint8))] * 3, color_model)


@pytest.mark.parametrize("canvas", ["frame", "black", "white", "transparent", "numbers"])
def test_strokes_as_people_paint_them(scene, tmp_path, canvas):
    bgr, labels = scene.color(0)
    bgr[:30, :30] = (0, 0, 255)  # something red in the scene is no stroke
    strokes = rough_strokes(labels)
    pictures = {
        "frame": painted(bgr, strokes),
        "black": painted(0 * bgr, strokes),
        "white": painted(0 * bgr + 255, strokes),
        "transparent": np.dstack(
            [painted(0 * bgr + np.uint8([0, 0, 255]), strokes), (strokes > 0) * np.uint8(255)]
        ),
        "numbers": strokes,
    }
    cv2.imwrite(str(tmp_path / "strokes.png"), pictures[canvas])
    assert np.array_equal(read_strokes(tmp_path / "strokes.png", bgr), strokes)


def test_frames_are_spread_over_the_time_asked_for():
    pixel = np.zeros((1, 1, 3), np.uint8)
    times_s = [
        frame.time_s
        for frame in spread_over((Frame(pixel, time_s=i / 30) for i in range(10**6)), 10)
    ]
    assert times_s == pytest.approx(np.linspace(0, 10, FRAMES), abs=1.1)
