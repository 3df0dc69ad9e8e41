"""Scores joints from colour beside MediaPipe's lite and full models, on the same frames.

python benchmarks/joints_accuracy.py [--estimate both] [--model FILE] [PART...]
"""

import argparse
import pickle
import subprocess
import time
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np

from common import data_folder, table
from handwire.datasets.keypoints import read_keypoint_set
from handwire.estimators.joints.crops import extent, separation
from handwire.evaluation.keypoint_report import finder as tracker_finder
from handwire.evaluation.keypoints import FoundHand, score_keypoints
from handwire.frame import Frame
from handwire.support.images import list_images
from handwire.tracker import Tracker

HERE = Path(__file__).parent
MEDIAPIPE = HERE.parent / ".venv-mediapipe/bin/python"


class Ours:
    def __init__(self, model, **options):
        self._find = tracker_finder(Tracker(model, backend="cpu", **options))
        self.cpu_s = []

    def __call__(self, frames):
        def timed():
            for frame in frames:
                started_s = time.process_time()
                yield frame
                self.cpu_s.append(time.process_time() - started_s)

        return list(self._find(timed()))


class MediaPipe:
    def __init__(self, python, complexity):
        command = [python, HERE / "mediapipe_joints.py", str(complexity)]
        pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
        self._peer = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=quiet)
        self.cpu_s = []

    def __call__(self, frames):
        for index, frame in enumerate(frames):
            rgb = cv2.cvtColor(frame.color, cv2.COLOR_BGR2RGB)
            pickle.dump((rgb.tobytes(), rgb.shape, frame.still, index == 0), self._peer.stdin)
            self._peer.stdin.flush()
            hands, cpu_s = pickle.load(self._peer.stdout)
            self.cpu_s.append(cpu_s)
            yield [FoundHand(np.array(uv), np.array(xyz), side) for uv, xyz, side in hands]


def stills(folder):
    return (Frame(cv2.imread(str(path)), still=True) for path in list_images(folder))


def video(path):
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    while (bgr := capture.read()[1]) is not None:
        yield Frame(bgr, time_s=capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)


def labelled(name, finders):
    """Errors cover the hands that all four find, so that none gains by missing a hard one."""
    clips = read_keypoint_set(data_folder() / name)
    scores = [score_keypoints(finder, clips) for finder in finders]
    by_all = np.logical_and.reduce([each.is_found for each in scores])
    means = [each.to_dict(by_all) for each in scores]
    yield f"{name}: found, % of {len(by_all)}", [100 * each["found"] for each in means]
    if name == "egodex":
        yield f"{name}: found as either side, %", [100 * m["found_either_side"] for m in means]
    yield f"{name}: 2D error, %, on {by_all.sum()}", [100 * each["error_2d"] for each in means]
    if means[0]["error_3d_mm"] is not None:
        yield f"{name}: 3D error, mm", [each["error_3d_mm"] for each in means]
        # MediaPipe gives no distance.
        errors = [100 * each.to_dict()["distance_error"] for each in scores[2:]]
        yield f"{name}: error of the wrist's distance, %", ["", "", *errors]


def webcam(finders):
    """A picture counts if a hand's middle lies in one of its gesture boxes."""
    folder = data_folder() / "webcam"

    def is_hit(path, hands):
        boxes = [
            [float(box.findtext(edge)) for edge in ("xmin", "ymin", "xmax", "ymax")]
            for box in ElementTree.parse(path.with_suffix(".xml")).iter("bndbox")
        ]
        middles = [hand.keypoints.mean(axis=0) for hand in hands]
        return any(
            (box[:2] <= at).all() and (at <= box[2:]).all() for box in boxes for at in middles
        )

    hits = [list(map(is_hit, list_images(folder), finder(stills(folder)))) for finder in finders]
    yield "webcam: found, %", [100 * np.mean(each) for each in hits]


def rooms(finders):
    folder = data_folder() / "rooms"
    yield "rooms: false hands", [sum(map(len, finder(stills(folder)))) for finder in finders]


@cache
def posed():
    return [cv2.imread(str(path)) for path in list_images(data_folder() / "webcam")[::13]]


def jitter(finders):
    """Ten webcam pictures, each held for 40 frames with fresh sensor noise."""

    def held(bgr):
        random = np.random.default_rng(0)
        for index in range(40):
            noisy = bgr + 3 * random.standard_normal(bgr.shape, np.float32)
            yield Frame(noisy.clip(0, 255).astype(np.uint8), time_s=index / 30)

    def shake(finder, bgr):
        frames = list(finder(held(bgr)))[10:]
        if not all(frames):
            return np.nan
        start = frames[0][0].keypoints
        path = [
            min((hand.keypoints for hand in hands), key=lambda at: np.abs(at - start).sum())
            for hands in frames
        ]
        return np.linalg.norm(np.diff(path, axis=0), axis=2).mean() / extent(start)

    shakes = np.array([[shake(finder, bgr) for finder in finders] for bgr in posed()])
    means = shakes[~np.isnan(shakes).any(axis=1)].mean(axis=0)
    yield "Jitter of a still hand, % of its size a frame", list(100 * means)


def lag(finders):
    """The same pictures slide sideways. The lag is how far the keypoints trail, in frames."""

    def trail(finder, bgr, step):
        def slid(index):
            shift = np.array([[1, 0, step * max(index - 10, 0)], [0, 1, 0]], float)
            moved = cv2.warpAffine(bgr, shift, bgr.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
            return Frame(moved, time_s=index / 30)

        frames = list(finder(map(slid, range(24))))[9:]
        if len({len(hands) for hands in frames}) > 1 or not frames[0]:
            return np.nan
        x = np.array([np.mean([hand.keypoints[:, 0] for hand in hands]) for hands in frames])
        return np.mean(np.arange(13) + 1 - (x[2:] - x[0]) / step)

    for step in (2, 8):
        lags = [np.nanmedian([trail(each, bgr, step) for bgr in posed()]) for each in finders]
        yield f"Lag in frames, at {step} pixels a frame", lags


def small(finders):
    """Pictures from `joints_3d`, shrunk until the hand is 30 pixels long, in a 640x480 frame."""
    random, frames, truths = np.random.default_rng(0), [], []
    for clip in read_keypoint_set(data_folder() / "joints_3d")[::5]:
        ((frame, (hand,)),) = clip.frames()
        scale = 30 / extent(hand.keypoints)
        tiny = cv2.resize(frame.color, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        room = np.subtract((640, 480), tiny.shape[1::-1])
        left, top = corner = random.integers(0, room)
        right, bottom = room - corner
        bgr = cv2.copyMakeBorder(tiny, top, bottom, left, right, cv2.BORDER_REPLICATE)
        frames.append(Frame(bgr, still=True))
        truths.append(hand.keypoints * scale + corner)

    def is_hit(truth, hands):
        return any(separation(hand.keypoints, truth) < 0.3 for hand in hands)

    hits = [list(map(is_hit, truths, each(frames))) for each in finders]
    yield "Hands of 30 pixels: found, %", [100 * np.mean(each) for each in hits]


PARTS = {
    "joints_3d": lambda finders: labelled("joints_3d", finders),
    "egodex": lambda finders: labelled("egodex", finders),
    "webcam_joints": lambda finders: labelled("webcam_joints", finders),
    "webcam": webcam,
    "rooms": rooms,
    "jitter": jitter,
    "lag": lag,
    "small": small,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--model", help="a joint model other than the shipped one")
    parser.add_argument("--estimate", choices=["joints", "both"], default="joints")
    parser.add_argument("--mediapipe", default=MEDIAPIPE)
    given = parser.parse_args()
    cv2.setNumThreads(1)
    finders = [MediaPipe(given.mediapipe, complexity) for complexity in (0, 1)]
    finders += [
        Ours(given.model, estimate=given.estimate, quality=each) for each in ("fast", "best")
    ]
    rows = (
        [name, *values] for part in given.parts or PARTS for name, values in PARTS[part](finders)
    )
    table(["", "MediaPipe lite", "MediaPipe full", "Default", "Best"], rows)


if __name__ == "__main__":
    main()
