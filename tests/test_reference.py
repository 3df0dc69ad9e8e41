"""Replays sources through the real service, and compares the results with recorded ones.

After a change that is meant to alter results, look at them, then record them again with
`HANDWIRE_DATA=... python tests/test_reference.py`.
"""

import gzip
import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from handwire_client import Subscriber
from helpers import COMMAND, TESTS

CALIBRATED = ["--model", TESTS / "formats/color-1.npz"]
CVAR = ["--intrinsics", "224.5,230.5,160,120", "--fps", 30]
MASKS = ["--estimate", "masks", "--view", "worn"]
CASES = {
    "color": ["generated:30", *MASKS],
    "calibrated": ["generated:30", *MASKS, *CALIBRATED],
    "paper": ["generated:30", "--method", "paper", *CALIBRATED],
    "depth": ["generated-depth:20"],
    "both": ["generated-both:20", "--mirrored"],
    "real-color": ["DATA/kitchen/clips/order_error_p1.mp4", *MASKS],
    "real-paper": ["DATA/kitchen/clips/order_error_p3.mp4", "--method", "paper"],
    "real-depth": ["DATA/cvar/P6", *CVAR],
}
FRAMES = 150
# Processors round differently, which moves a border pixel now and then. Other keys are exact.
TOLERANCES = {"box": 2, "centre": 0.5, "velocity": 5, "angle": 0.01, "confidence": 0.01}
TOLERANCES |= {"joints": 0.001, "error": 0.001, "pinch": 0.02, "grab": 0.02, "outline_area": 0.002}
TOLERANCES |= {"joint_velocities": 0.02, "palm": 0.02, "angles": 0.05, "wrist_pose": 0.02}
TOLERANCES |= {"keypoints": 1, "world_joints": 0.001, "contact": 0.05}


def served(case, data):
    """What the service sends, as a flat list of numbers or a value for each key of each hand."""
    arguments = [str(each).replace("DATA", str(data)) for each in CASES[case]]
    options = ["--every-frame", "--wait-for", "1", "--speed", "0", "--backend", "cpu"]
    with tempfile.TemporaryDirectory() as folder:
        endpoint = f"ipc://{folder}/hands.sock"
        service = subprocess.Popen([*COMMAND, "serve", *arguments, *options, "--bind", endpoint])
        try:
            with Subscriber(endpoint) as subscriber:
                bodies = (body for kind, body in subscriber if kind == "hands")
                return [summary(body) for _, body in zip(range(FRAMES), bodies, strict=False)]
        finally:
            service.kill()
            service.wait()


def summary(body):
    for hand in body["hands"]:
        corners = hand.pop("outline")
        sides = zip(corners, corners[1:] + corners[:1], strict=True)
        area = abs(sum(x * v - y * u for (x, y), (u, v) in sides)) / 2
        hand["outline_area"] = round(area / body["width"] / body["height"], 5)
    return body


def numbers(value):
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return [number for part in parts for number in numbers(part)]
    return [value]


def reference_path(case):
    return TESTS / f"reference/{case}.json.gz"


@pytest.mark.parametrize("case", CASES)
def test_the_service_gives_the_recorded_results(case, request):
    results = served(case, request.getfixturevalue("data") if "real" in case else None)
    references = json.loads(gzip.decompress(reference_path(case).read_bytes()))
    assert any(reference["hands"] for reference in references)
    for result, reference in zip(results, references, strict=True):
        for key in reference.keys() - {"hands"}:
            assert result[key] == pytest.approx(reference[key]), key
        for hand, recorded in zip(result["hands"], reference["hands"], strict=True):
            for key, value in recorded.items():
                expected = pytest.approx(numbers(value), abs=TOLERANCES.get(key, 0))
                assert numbers(hand[key]) == expected, (result["frame"], key)


if __name__ == "__main__":
    for case in CASES:
        text = json.dumps(served(case, Path(os.environ["HANDWIRE_DATA"])), separators=(",", ":"))
        reference_path(case).write_bytes(gzip.compress(text.encode(), mtime=0))
