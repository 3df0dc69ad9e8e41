"""Gestures, false events and contact, through the tracker, on data that they did not train on."""

import math
from collections import Counter, defaultdict
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import typer

from common import data_folder, table
from handwire import Frame, Tracker, open_source
from handwire.datasets.contact import read_contact_labels
from handwire.training.actions.corpus import HAGRID, fold_of

THUMBS = {"like": "thumbs_up", "dislike": "thumbs_down"}
WEBCAM = {"ok": "thumbs_up", "okay": "ok", "yes": "fist", "handup": "point", "callme": "call"}
WEBCAM |= {"vectory": "victory"}
app = typer.Typer(add_completion=False)


def nearest_hand(tracker, bgr, point):
    hands = tracker.process(Frame(bgr, still=True)).hands
    return min(hands, key=lambda hand: math.dist(hand.centre, point), default=None)


@app.command()
def gestures():
    """A hand that is not found counts as wrong."""
    outcomes, mistakes = defaultdict(list), Counter()

    def judge(row, path, point, truth):
        bgr = open_source(path).sample.color
        hand = nearest_hand(tracker, bgr, point or np.divide(bgr.shape[1::-1], 2))
        outcomes[row].append((hand and hand.gesture) == truth)
        mistakes[row, truth, hand.gesture if hand else "not found"] += not outcomes[row][-1]

    with Tracker(backend="cpu") as tracker:
        for path in sorted(data_folder().glob("hagrid/*/*")):
            shape = THUMBS.get(path.parent.name) or HAGRID.get(path.parent.name)
            if shape and not fold_of(str(path.relative_to(data_folder()))):
                is_named = shape != "none"
                judge(
                    "HaGRID, named" if is_named else "HaGRID, no_gesture",
                    path,
                    None,
                    (is_named and shape) or None,
                )
        for path in sorted(data_folder().glob("webcam/*.jpg")):
            for box in ElementTree.parse(path.with_suffix(".xml")).iter("object"):
                point = [
                    sum(float(box.findtext(f"bndbox/{axis}{end}")) for end in ("min", "max")) / 2
                    for axis in "xy"
                ]
                if truth := WEBCAM.get(box.findtext("name")):
                    judge("webcam", path, point, truth)
    table(["Gestures", "Hands", "Right"], [(k, len(v), np.mean(v)) for k, v in outcomes.items()])
    print(dict(+mistakes))


@app.command()
def false_events(kitchen_step: int = 1):
    """Nobody gestures or swipes in these clips. The kitchens' hands were trained on as "none"."""
    rows = []
    for name, paths in [
        ("chores", sorted(data_folder().glob("chores/*"))),
        ("kitchen", sorted(data_folder().glob("kitchen/clips/*"))[::kitchen_step]),
    ]:
        seconds, events = 0.0, Counter()
        for path in paths:
            with Tracker(backend="cpu") as tracker:
                for result in map(tracker.process, open_source(path).frames()):
                    events.update(
                        e.name for e in result.events if e.type in ("gesture_start", "swipe")
                    )
            seconds += result.time
        rows.append((name, seconds, events.total(), 60 * events.total() / seconds, dict(events)))
    table(["False events", "Seconds", "Count", "A minute", "Which"], rows)


@app.command()
def contact():
    """The model-labelled labels were fixed before training. A missed hand is not in use."""
    outcomes = defaultdict(list)
    with Tracker(backend="cpu", view="worn") as tracker:
        for name, labels in read_contact_labels(Path(__file__).with_name("contact_labels.csv")):
            for frame in islice(open_source(data_folder() / name).frames(), labels[-1].frame + 1):
                for label in (each for each in labels if each.frame == frame.index):
                    point = label.crop.x, label.crop.y
                    hand = nearest_hand(tracker, frame.color, point)
                    is_there = bool(hand) and math.dist(hand.centre, point) < label.crop.size / 2
                    outcomes[label.is_contact].append((is_there and hand.contact > 0.5, is_there))
    touching, free = np.mean(outcomes[True], axis=0), 1 - np.mean(outcomes[False], axis=0)
    names = ["contact", "A hand in view is in use"]
    header = ["", f"{len(outcomes[True])} touching", f"{len(outcomes[False])} free", "Balanced"]
    table(header, zip(names, touching, free, (touching + free) / 2, strict=True))


if __name__ == "__main__":
    app()
