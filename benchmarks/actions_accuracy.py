"""Gestures, events and contact, through the tracker. Each command prints a table of events.md."""

import math
import time
from collections import Counter, defaultdict
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import typer

from common import data_folder, table
from handwire import Frame, Tracker, open_source
from handwire.analysis.events import LEVELS, starts
from handwire.analysis.grip import grip
from handwire.datasets.contact import read_contact_labels
from handwire.estimators.actions.estimator import ActionEstimator
from handwire.estimators.anatomy import MEDIAPIPE_JOINTS
from handwire.synthetic.posed import GESTURES, PINCHING, RELAXED, Key, PosedScene
from handwire.synthetic.scene import CAMERA
from handwire.training.actions.corpus import HAGRID, is_held_out

HAGRID_NAMES = HAGRID | {"like": "thumbs_up", "dislike": "thumbs_down"}
WEBCAM = {"ok": "thumbs_up", "okay": "ok", "yes": "fist", "handup": "point", "callme": "call"}
WEBCAM |= {"vectory": "victory"}
FPS, MOTION_FRAMES = 30, 5
app = typer.Typer(add_completion=False)


def nearest(hands, point):
    return min(hands, key=lambda hand: math.dist(hand.centre, point), default=None)


def scored_stills():
    """Yield each hand's row, picture, place (None for the middle) and true gesture."""
    for path in sorted(data_folder().glob("hagrid/*/*")):
        folder = path.parent.name
        if folder == "no_gesture":
            yield "HaGRID, `no_gesture`", path, None, None
        elif folder in HAGRID and is_held_out(f"hagrid/{folder}/{path.name}"):
            yield "HaGRID, left out of training", path, None, HAGRID_NAMES[folder]
    for path in sorted(data_folder().glob("webcam/*.jpg")):
        for box in ElementTree.parse(path.with_suffix(".xml")).iter("object"):
            point = [
                sum(float(box.findtext(f"bndbox/{axis}{end}")) for end in ("min", "max")) / 2
                for axis in "xy"
            ]
            if truth := WEBCAM.get(box.findtext("name")):
                yield "`webcam/`", path, point, truth


@app.command()
def gestures():
    """A named hand that is not found counts as wrong. In `ok`, thumb and index finger pinch."""
    outcomes, grips, mistakes = defaultdict(list), defaultdict(list), Counter()
    with Tracker(backend="cpu") as tracker:
        for row, path, point, truth in scored_stills():
            bgr = open_source(path).sample.color
            hands = tracker.process(Frame(bgr, still=True)).hands
            hand = nearest(hands, point or np.divide(bgr.shape[1::-1], 2))
            outcomes[row].append(((hand and hand.gesture) == truth, bool(hand)))
            if not outcomes[row][-1][0]:
                mistakes[row, truth, hand.gesture if hand else "not found"] += 1
            if truth and hand:
                pose = f"`{truth}`" if truth in ("ok", "fist") else "Other gestures"
                grips[pose].append((starts("pinch", hand), starts("grab", hand)))
    rows = [(name, len(each), *np.sum(each, axis=0)[::-1]) for name, each in outcomes.items()]
    table(
        ["Set", "Hands", "Found", "Right"],
        [(name, count, found, f"{right / count:.1%}") for name, count, found, right in rows],
    )
    table(
        ["Pose", "Hands", "Start a pinch", "Start a grab"],
        [(pose, len(each), *np.sum(each, axis=0)) for pose, each in grips.items()],
    )
    print(dict(mistakes))


@app.command()
def false_events():
    """Nobody gestures or swipes in these clips. It also times gestures and contact together."""
    rows, detect, spent_s, hands = [], ActionEstimator.detect, [], 0

    def timed(*arguments):
        start_s, findings = time.thread_time(), detect(*arguments)
        spent_s.append(time.thread_time() - start_s)
        return findings

    ActionEstimator.detect = timed
    with Tracker(backend="cpu") as tracker:
        for name, pattern in [("`chores/`", "chores/*"), ("`kitchen/`", "kitchen/clips/*")]:
            seconds, events = 0.0, Counter()
            for path in sorted(data_folder().glob(pattern)):
                source, spent_so_far = open_source(path), len(spent_s)
                tracker.prepare(source.sample)
                del spent_s[spent_so_far:]
                for result in map(tracker.process, source.frames()):
                    hands += len(result.hands)
                    events.update(
                        e.name for e in result.events if e.type in ("gesture_start", "swipe")
                    )
                seconds += result.time
            count = events.total()
            which = ", ".join(f"`{each}`" for each in events.elements())
            rows.append((name, seconds, count, 60 * count / seconds, which))
    table(["Clips", "Seconds", "False events", "A minute", "Which"], rows)
    print(f"\nGestures and contact: {1000 * sum(spent_s) / hands:.2f} ms for each hand in a frame")


def frames_late(tracker, image, before, after, wanted):
    """Return how many frames after the motion the event comes, or None if it does not."""
    start, end = 15, 15 + MOTION_FRAMES
    scene = PosedScene([Key(start / FPS, before), Key(end / FPS, after)])
    if wanted[0] == "pinch_start":  # it is due as soon as the true joints pass the level
        levels = (
            grip(scene.hands(frame / FPS)[0][0] / 1000, MEDIAPIPE_JOINTS, "right")["pinch"]
            for frame in range(end + 1)
        )
        end = next(frame for frame, level in enumerate(levels) if level > LEVELS["pinch"][0])
    tracker.reset()
    for frame in range(end + 15):
        events = tracker.process(scene.render(frame / FPS)[image == "depth"]).events
        if wanted in [(event.type, event.name) for event in events]:
            return frame - end
    return None


@app.command()
def delay():
    """A generated hand goes from one pose to the next in five frames, at 30 frames a second."""
    motions = {"Pinch": (GESTURES["open_palm"], PINCHING, ("pinch_start", None))}
    for name, pose in GESTURES.items():
        motions[f"`{name}`"] = RELAXED, pose, ("gesture_start", name)
    rows = []
    for image, view in [("colour", "facing"), ("colour", "worn"), ("depth", "facing")]:
        with Tracker(backend="cpu", intrinsics=CAMERA, view=view) as tracker:
            delays = [frames_late(tracker, image, *each) for each in motions.values()]
        rows.append((f"From {image}, `{view}`", *delays))
    table(["Frames late", *motions], rows)


@app.command()
def contact(video: bool = False):
    """The model-labelled labels were fixed before training. A missed hand is not in use.

    Each labelled frame is judged alone, or with --video in its clip.
    """
    outcomes = defaultdict(list)
    with Tracker(backend="cpu", view="worn") as tracker:
        for name, labels in read_contact_labels(Path(__file__).with_name("contact_labels.csv")):
            tracker.reset()
            for frame in islice(open_source(data_folder() / name).frames(), labels[-1].frame + 1):
                here = [each for each in labels if each.frame == frame.index]
                if video or here:
                    hands = tracker.process(
                        frame if video else Frame(frame.color, still=True)
                    ).hands
                for label in here:
                    point = label.crop.x, label.crop.y
                    hand = nearest(hands, point)
                    is_there = bool(hand) and math.dist(hand.centre, point) < label.crop.size / 2
                    answers = is_there and hand.contact > 0.5, is_there
                    for group in ("All", f"`{name.partition('/')[0]}/`"):
                        outcomes[group, label.is_contact].append(
                            np.equal(answers, label.is_contact)
                        )
    rows = []
    for group in sorted({group for group, _ in outcomes}):
        touching, free = outcomes[group, True], outcomes[group, False]
        counts = [f"{np.sum(each, axis=0)[0]} of {len(each)}" for each in (touching, free)]
        balanced = (np.mean(touching, axis=0) + np.mean(free, axis=0)) / 2
        rows.append((group, *counts, *(f"{each:.2f}" for each in balanced)))
    table(["Set", "Touching, right", "Free, right", "Balanced accuracy", "Baseline"], rows)


if __name__ == "__main__":
    app()
