"""Left/right F1 and side accuracy, on frames that no model here was trained on."""

import csv
import json
import math
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import typer

from common import data_folder, table
from handwire import Tracker, open_source
from handwire.datasets.color import read_color_datasets
from handwire.estimators.forests.identification import (
    PUBLISHED_MAXWELL,
    assign_sides,
    fit_maxwell,
    log_ratio,
)
from handwire.estimators.forests.segments import find_segments
from handwire.estimators.masks.model import ColorModel
from handwire.evaluation.color_scores import ColorScores, score_color
from handwire.models.store import load_model, shipped_model
from handwire.result import MASK_VALUES, SIDES
from handwire.training.masks.calibration import calibrate, spread_over
from handwire.training.masks.color_model import ColorTraining, train_color
from handwire_kernels.cpu import CpuBackend
from handwire_kernels.cpu.masks import shrink
from handwire_kernels.mask_layout import LEFT

FOLDS = Path(__file__).with_name("folds")
MASKS_ALONE = {"backend": "cpu", "estimate": "masks", "view": "worn"}
app = typer.Typer(add_completion=False)


def by_video(folder, suffix_length):
    videos = defaultdict(list)
    for example in read_color_datasets([data_folder() / folder]):
        videos[example.name[:-suffix_length]].append(example)
    return videos


def counts(model, examples, method="default"):
    with Tracker(model, method=method, **MASKS_ALONE) as tracker:
        return score_color(tracker, examples).counts


def f1(parts):
    return ColorScores(np.concatenate(list(parts))).left_right_f1


def side_swaps(model, clip):
    """Hands that take over, from one frame to the next, what was the other side's mask."""
    swaps, earlier = 0, None
    with Tracker(model, **MASKS_ALONE) as tracker:
        for frame in open_source(clip).frames():
            mask = tracker.process(frame).mask
            if earlier is not None:
                swaps += sum(
                    np.mean(earlier[mask == own] == 3 - own) > 0.5 for own in (1, 2) if own in mask
                )
            earlier = mask
    return swaps


def fold_models(folder=FOLDS):
    """For each kitchen clip that has one, the colour model built without its kitchen."""
    folds = {path.stem: load_model(path) for path in folder.glob("*.npz")}
    with (data_folder() / "kitchen/kitchens.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["kitchen"] in folds]
    return {row["clip"]: folds[row["kitchen"]] for row in rows}


@app.command()
def kitchen():
    """Each clip, from the model of its fold."""
    bases = fold_models()
    scores, swaps, seconds = defaultdict(dict), 0, []
    videos = by_video("kitchen", len("_000000"))
    for clip, base in bases.items():
        examples = videos[clip]
        video = data_folder() / f"kitchen/clips/{clip}.mp4"
        own = train_color(examples[:3], ColorTraining(), base)
        frames = spread_over(open_source(video).frames(), 2.0)  # up to frame 60
        started = time.perf_counter()
        unlabelled = calibrate(frames, base)
        seconds.append(time.perf_counter() - started)
        for name, model, test, method in [
            ("Unseen", base, examples, "default"),
            ("Unseen, late frames", base, examples[3:], "default"),
            ("No labels", unlabelled, examples[3:], "default"),
            ("Three labels", own, examples[3:], "default"),
            ("Paper, unseen", base, examples, "paper"),
            ("Paper, three labels", own, examples[3:], "paper"),
        ]:
            scores[name][clip] = counts(model, test, method)
        swaps += side_swaps(base, video)
    rows = [(clip, *(f1([column[clip]]) for column in scores.values())) for clip in bases]
    table(
        ["Left/right F1", *scores],
        [*rows, ("All", *(f1(each.values()) for each in scores.values()))],
    )
    print(f"\nSide swaps, unseen: {swaps}. Calibration took {np.median(seconds):.1f} s.")


@app.command()
def elsewhere():
    """The shipped model on data sets that it has no frame of."""
    base, scores = shipped_model(ColorModel), defaultdict(list)
    for examples in by_video("egohands", len("_frame_0000")).values():
        own = train_color(examples[:20], ColorTraining(), base)
        scores["EgoHands, calibrated"].append(counts(own, examples[20:]))
        scores["EgoHands, calibrated, paper"].append(counts(own, examples[20:], "paper"))
        scores["EgoHands, shipped"].append(counts(base, examples[20:]))
    rows = [(name, f1(parts), *(f1([part]) for part in parts)) for name, parts in scores.items()]
    table(["Left/right F1", "All", "Cards", "Chess", "Puzzle"], rows)
    with Tracker(**MASKS_ALONE) as tracker:
        frames = open_source(data_folder() / "no_hands").frames()
        print(f"\nHands in no_hands: {sum(len(tracker.process(frame).hands) for frame in frames)}")


@dataclass(frozen=True)
class Outlines:
    """A frame's outlines, painted flat as a labelled picture."""

    polygons: dict
    name = "outlines"

    def load(self):
        labels = np.zeros((180, 320), np.uint8)
        for side, polygon in self.polygons.items():
            cv2.fillPoly(labels, [polygon], MASK_VALUES[side], shift=2)
        return np.where(labels[..., None], np.uint8([118, 146, 204]), np.uint8(70)), labels

    def placements(self):
        labels = self.load()[1]
        found = {side: find_segments(labels == MASK_VALUES[side]) for side in self.polygons}
        return {side: segments[0].placement for side, segments in found.items() if segments}


def outline_videos():
    videos = defaultdict(list)
    for line in (data_folder() / "egohands/outlines.jsonl").read_text().splitlines():
        row = json.loads(line)
        polygons = {side: np.array(row[side], np.int32) for side in SIDES if side in row}
        if large := {s: p for s, p in polygons.items() if cv2.contourArea(p) > 0.005 * 1280 * 720}:
            videos[row["video"]].append(Outlines(large))
    return [videos[name] for name in sorted(videos)]


@app.command()
def sides():
    videos, right = outline_videos(), defaultdict(list)

    def tally(name, ratios):
        for (side, ratio), rival in zip(
            ratios.items(), assign_sides(list(ratios.values())), strict=True
        ):
            right[name].append((assign_sides([ratio]) == [side], rival == side))

    for fold in range(4):
        known = [each for i, video in enumerate(videos) if i % 4 != fold for each in video]
        test = [each for video in videos[fold::4] for each in video]
        model = train_color(known, ColorTraining(pool_size=5), shipped_model(ColorModel))
        kernel = CpuBackend().network(model.network)
        for each in test:
            bgr, labels = each.load()
            hint = cv2.resize((labels > 0) * np.uint8(255), (256, 144))
            left = kernel.run(np.dstack([shrink(bgr), hint])[None])[0][0, ..., LEFT]
            left = cv2.resize(left, labels.shape[::-1])
            tally(
                "Mask network, adapted",
                {s: left[labels == MASK_VALUES[s]].mean() for s in each.placements()},
            )
        training = [each.placements() for each in known]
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
            for hands in map(Outlines.placements, test):
                tally(
                    name,
                    {s: log_ratio((x, turn(angle)), maxwell) for s, (x, angle) in hands.items()},
                )
    rows = [(name, *np.mean(outcomes, axis=0)) for name, outcomes in right.items()]
    table(["Side right", "Each hand alone", "Competitive rule"], rows)


if __name__ == "__main__":
    app()
