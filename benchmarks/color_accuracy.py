"""Left/right F1 and side accuracy, on frames that no model here was trained on."""

import csv
import json
import math
from collections import defaultdict

import cv2
import numpy as np

from common import data_folder, table
from handwire import Tracker
from handwire.color.identification import PUBLISHED_MAXWELL, assign_sides, fit_maxwell, log_ratio
from handwire.color.segments import find_segments
from handwire.color.training import ColorTraining, train_color
from handwire.datasets.color import read_color_datasets
from handwire.datasets.color_scores import ColorScores, score_color

METHODS = ("paper", "default")


def by_video(folder, suffix_length):
    videos = defaultdict(list)
    for example in read_color_datasets([data_folder() / folder]):
        videos[example.name[:-suffix_length]].append(example)
    return videos


def segmentation():
    counts = defaultdict(list)

    def score(protocol, model, examples):
        for method in METHODS:
            with Tracker(model, backend="cpu", method=method) as tracker:
                counts[protocol, method].extend(score_color(tracker, examples).counts)

    with (data_folder() / "kitchen/kitchens.csv").open() as file:
        kitchen_of = {row["clip"]: row["kitchen"] for row in csv.DictReader(file)}
    clips = by_video("kitchen", len("_000000"))
    for kitchen in sorted(set(kitchen_of.values())):
        others = [each for clip in clips if kitchen_of[clip] != kitchen for each in clips[clip]]
        base = train_color(others, ColorTraining(pool_size=len(others)))
        for examples in (clips[clip] for clip in clips if kitchen_of[clip] == kitchen):
            own = train_color(examples[:3], ColorTraining(), base)
            score("Kitchen, calibrated", own, examples[3:])
            score("Kitchen, unseen", base, examples)
    for examples in by_video("egohands", len("_frame_0000")).values():
        score("EgoHands, calibrated", train_color(examples[:20], ColorTraining()), examples[20:])

    rows = [
        (protocol, *(ColorScores(np.stack(counts[protocol, m])).left_right_f1 for m in METHODS))
        for protocol in dict.fromkeys(protocol for protocol, _ in counts)
    ]
    table(["Left/right F1", *METHODS], rows)


def outline_placements():
    videos = defaultdict(list)
    for line in (data_folder() / "egohands/outlines.jsonl").read_text().splitlines():
        row, hands = json.loads(line), {}
        for side in row.keys() & {"left", "right"}:
            mask = cv2.fillPoly(np.zeros((720, 1280), np.uint8), [np.array(row[side])], 1)
            for segment in find_segments(mask, 0.005)[:1]:
                hands[side] = segment.placement
        videos[row["video"]].append(dict(sorted(hands.items())))
    return [videos[name] for name in sorted(videos)]


def sides():
    videos = outline_placements()
    right = defaultdict(list)
    for fold in range(4):
        training = [hands for i, video in enumerate(videos) if i % 4 != fold for hands in video]
        refitted = fit_maxwell({s: [h[s] for h in training if s in h] for s in ("left", "right")})
        for name, maxwell, turn in [
            ("Published parameters", PUBLISHED_MAXWELL, lambda angle: angle),
            (
                "The same, angle clockwise from vertical",
                PUBLISHED_MAXWELL,
                lambda angle: (math.pi / 2 - angle) % math.pi,
            ),
            ("Refitted", refitted, lambda angle: angle),
        ]:
            for hands in (hands for video in videos[fold::4] for hands in video):
                ratios = [log_ratio((x, turn(angle)), maxwell) for x, angle in hands.values()]
                for side, ratio, rival in zip(hands, ratios, assign_sides(ratios), strict=True):
                    right[name].append((assign_sides([ratio]) == [side], rival == side))
    rows = [(name, *np.mean(outcomes, axis=0)) for name, outcomes in right.items()]
    table(["Side right", "Each hand alone", "Competitive rule"], rows)


if __name__ == "__main__":
    segmentation()
    sides()
