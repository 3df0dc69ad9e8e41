"""One MediaPipe program, run with both libraries on real clips."""

import json
import re
import subprocess
import sys
import zipfile

import cv2
import numpy as np
import pytest

import handwire.mediapipe as mp
from helpers import ROOT, TESTS

PEER = ROOT / ".venv-mediapipe"
CLIPS = ("again", "book", "help", "milk")


def pairs_of(ours, theirs):
    """Yield each of their hands with our nearest one in the same frame, if that is near."""
    for frame, hands in theirs.items():
        for hand in hands:
            gaps = [gap(hand, own, "landmarks") for own in ours.get(frame, ())]
            if min(gaps, default=1) < 0.05:
                yield ours[frame][np.argmin(gaps)], hand


def gap(first, second, key):
    axes = 2 if key == "landmarks" else 3
    return np.linalg.norm(np.subtract(first[key], second[key])[:, :axes], axis=1).mean()


@pytest.mark.skipif(not PEER.exists(), reason="needs `make .venv-mediapipe/installed`")
def test_a_mediapipe_program_gives_the_same_hands_with_its_imports_changed(data, tmp_path):
    [modules] = PEER.glob("lib/*/site-packages/mediapipe/modules")
    with zipfile.ZipFile(task := tmp_path / "hands.task", "w") as bundle:
        bundle.write(modules / "palm_detection/palm_detection_full.tflite", "hand_detector.tflite")
        landmarks = modules / "hand_landmark/hand_landmark_full.tflite"
        bundle.write(landmarks, "hand_landmarks_detector.tflite")
    original = (TESTS / "mediapipe_script.py").read_text()
    ported = re.sub(r"(?m)^(import|from) mediapipe", r"\1 handwire.mediapipe", original)
    arguments = [task, *(data / f"signing/{name}.mkv" for name in CLIPS)]
    (ours, our_lines), (theirs, their_lines) = (
        json.loads(subprocess.check_output([python, "-P", "-c", program, *arguments]))
        for python, program in ((sys.executable, ported), (PEER / "bin/python", original))
    )
    assert our_lines == their_lines
    assert len(theirs) == 5
    for api in theirs:
        pairs, count = list(pairs_of(ours[api], theirs[api])), sum(map(len, theirs[api].values()))
        same_side = np.mean([own["side"] == hand["side"] for own, hand in pairs])
        gaps = [np.median([gap(*pair, key) for pair in pairs]) for key in ("landmarks", "world")]
        # The two libraries guess depth differently, but its sign and rough scale must agree.
        depths = np.array([[each["landmarks"] for each in pair] for pair in pairs])[..., 2]
        ratios = [np.divide(*statistic(depths, axis=(0, 2))) for statistic in (np.mean, np.std)]
        assert len(pairs) >= max(0.8 * count, 8), api
        assert same_side > 0.9, api
        assert gaps[0] < 0.01 and gaps[1] < 0.03, api
        assert all(1 / 3 < ratio < 3 for ratio in ratios), api
        assert min(own["drawn"] for own, _ in pairs) > 100


def test_misuse_and_a_failing_callback_raise(scene):
    vision, rgb = mp.tasks.vision, cv2.cvtColor(scene.color(0.0)[0], cv2.COLOR_BGR2RGB)
    with (
        mp.solutions.hands.Hands(max_num_hands=99) as hands,
        pytest.raises(ValueError, match="RGB"),
    ):
        hands.process(rgb[..., 0])
    image = mp.Image(mp.ImageFormat.SRGBA, cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA))
    options = vision.HandLandmarkerOptions(
        running_mode=vision.RunningMode.LIVE_STREAM,
        num_hands=2,
        result_callback=lambda result, *_: {}[len(result.hand_landmarks)],
    )
    landmarker = vision.HandLandmarker.create_from_options(options)
    landmarker.detect_async(image, 5)
    with pytest.raises(ValueError, match="rise"):
        landmarker.detect_async(image, 5)
    with pytest.raises(ValueError, match="IMAGE"):
        landmarker.detect(image)
    with pytest.raises(KeyError, match="2"):
        landmarker.close()
    landmarker.close()


def test_world_landmarks_are_plotted_upright(scene, monkeypatch):
    from matplotlib import pyplot

    monkeypatch.setattr(pyplot, "show", lambda: None)
    with mp.solutions.hands.Hands(static_image_mode=True) as hands:
        world = hands.process(scene.color(0.0)[0][..., ::-1]).multi_hand_world_landmarks[0]
    mp.solutions.drawing_utils.plot_landmarks(world, [(0, 12)], azimuth=5)
    [line] = pyplot.gca().lines
    wrist, fingertip = line.get_data_3d()[2]
    assert fingertip - wrist > 0.05
