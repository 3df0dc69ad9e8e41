"""One MediaPipe program, run with both libraries on a real clip."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

PEER = Path(__file__).parents[1] / ".venv-mediapipe"
SCRIPT = Path(__file__).with_name("mediapipe_script.py")


@pytest.mark.skipif(not PEER.exists(), reason="needs `make .venv-mediapipe/installed`")
def test_a_mediapipe_program_gives_the_same_hands_with_one_import_changed(data, tmp_path):
    [modules] = PEER.glob("lib/*/site-packages/mediapipe/modules")
    with zipfile.ZipFile(task := tmp_path / "hands.task", "w") as bundle:
        bundle.write(modules / "palm_detection/palm_detection_full.tflite", "hand_detector.tflite")
        landmarks = modules / "hand_landmark/hand_landmark_full.tflite"
        bundle.write(landmarks, "hand_landmarks_detector.tflite")
    clip = next(data.rglob("signing/*.mkv"))
    ours, theirs = (
        json.loads(subprocess.check_output([python, "-P", SCRIPT, library, clip, task]))
        for python, library in (
            (sys.executable, "handwire.mediapipe"),
            (PEER / "bin/python", "mediapipe"),
        )
    )
    assert ours["connections"] == theirs["connections"]
    for api in ("solutions", "tasks"):
        assert len(theirs[api]) >= 10
        points = np.array([hand[2] for hand in ours[api]])[..., :2]
        same_side, gaps, world_gaps = [], [], []
        for label, index, landmarks, world, *_ in theirs[api]:
            distances = np.linalg.norm(points - np.array(landmarks)[:, :2], axis=2).mean(axis=1)
            nearest = ours[api][distances.argmin()]
            same_side.append(nearest[:2] == [label, index])
            gaps.append(distances.min())
            world_gaps.append(np.linalg.norm(np.subtract(nearest[3], world), axis=1).mean())
        assert np.mean(same_side) > 0.9, api
        assert np.median(gaps) < 0.02 and np.median(world_gaps) < 0.03
        assert min(hand[5] for hand in ours[api]) > 100  # pixels drawn
