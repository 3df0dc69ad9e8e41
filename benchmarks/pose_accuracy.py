"""Joint errors on CVAR, with the hand found automatically and each frame alone."""

from dataclasses import replace

import numpy as np
import typer
from scipy.stats import spearmanr

from common import data_folder, table
from handwire import Tracker, open_source
from handwire.datasets.pose import CVAR_CAMERA, Overrides, read_pose_datasets
from handwire.estimators.depth.model import PoseModel
from handwire.estimators.depth.skeleton import Skeleton
from handwire.evaluation.pose_scores import score_pose
from handwire.models.store import shipped_model
from handwire.support.parallel import no_progress
from handwire.training.depth.patches import Patches, generated_patches, labelled_patches
from handwire.training.depth.pose import PoseTraining, train_pose
from handwire.training.depth.sip import SipTraining, train_forest
from handwire_kernels.cpu.pose import vote

app = typer.Typer(add_completion=False)
ALIKE = ("P4", "P6", "P7")  # P1's bones are 1.43 times as long
KINECT_CAMERA = (363.9, 363.9, 255.4, 206.3)
HEADER = ["Mean error, mm", "Within 40 mm", "Missed", "Extra hands", "Side right"]


def cvar(names, start=0.0, stop=1.0):
    sets = [read_pose_datasets([data_folder() / "cvar" / name], Overrides()) for name in names]
    parts = (
        each.examples[int(start * len(each.examples)) : int(stop * len(each.examples))]
        for each in sets
    )
    return replace(sets[0], examples=[example for part in parts for example in part])


def scored(model, dataset, method="default"):
    with Tracker(model, backend="cpu", method=method) as tracker:
        scores = score_pose(tracker, dataset).to_dict()
    return [
        scores[key]
        for key in ("mean_error_mm", "within_40_mm", "missed", "extra_hands", "side_right")
    ]


@app.command()
def shipped():
    rows = [(name, *scored(None, cvar([name]))) for name in ("P1", *ALIKE)]
    rows.append(("All", *scored(None, cvar(["P1", *ALIKE]))))
    rows += [(f"{name}, last 30%", *scored(None, cvar([name], 0.7))) for name in ALIKE]
    table(["Shipped model, 19 joints", *HEADER], rows)

    with Tracker(backend="cpu") as tracker:
        frames = open_source(data_folder() / "kinect", intrinsics=KINECT_CAMERA).frames()
        counts = [len(tracker.process(frame).hands) for frame in frames]
        print(
            f"\nKinect, 0/1/2 hands: gesturing {np.bincount(counts[:60], minlength=3)}",
            end="",
        )
        print(f", empty room {np.bincount(counts[60:], minlength=3)}")
        dataset = cvar(["P1", *ALIKE])
        errors = score_pose(tracker, dataset).errors_mm.mean(axis=1)
        results = (tracker.process(example.frame()) for example in dataset.examples)
        confidences = [max((hand.confidence for hand in each.hands), default=0) for each in results]
        print(
            f"Confidence against error: {spearmanr(confidences, errors, nan_policy='omit')[0]:.2f}"
        )


@app.command()
def steadiness():
    """A real frame held still, then slid at 0.15 m/s, with 2 mm of fresh noise each time."""
    random, ratios, lags = np.random.default_rng(0), [], []
    for example in cvar(ALIKE, 0.7).examples[::20]:
        depth_mm = example.frame().depth_mm
        pixels_a_frame = 0.15 / 30 * 1000 * CVAR_CAMERA[0] / example.joints_mm[:, 2].mean()
        shifts = [0] * 90 + [round(pixels_a_frame * step) for step in range(1, 21)]
        noisy = [
            np.roll(depth_mm + random.normal(0.5, 2, depth_mm.shape), -shift, axis=1)
            for shift in shifts
        ]
        paths = []
        for smooth in (False, True):
            with Tracker(backend="cpu", smooth=smooth, intrinsics=CVAR_CAMERA) as tracker:
                results = [tracker.process(np.maximum(each, 0).astype(np.uint16)) for each in noisy]
            paths.append(
                np.array(
                    [max(each.hands, key=lambda hand: hand.confidence).joints for each in results]
                )
            )
        raw, smoothed = paths
        ratios.append(np.sqrt(smoothed[30:90].var(axis=0).sum() / raw[30:90].var(axis=0).sum()))
        lags.append((smoothed - raw)[100:, :, 0].mean() / (0.15 / 30))
    table(
        ["Median over 17 frames", "Measured"],
        [("Jitter, smoothed over raw", np.median(ratios)), ("Added lag, frames", np.median(lags))],
    )


@app.command()
def trained():
    base, training, test = shipped_model(PoseModel), cvar(ALIKE, 0, 0.7), cvar(ALIKE, 0.7)
    model = train_pose(training, base, PoseTraining())
    rows = [("Default method", *scored(model, test))]
    rows += [(f"Default method, {name}", *scored(model, cvar([name], 0.7))) for name in ALIKE]
    rows.append(("SIP forest alone", *scored(model, test, "paper")))
    table(["Trained on the first 70%, 21 joints", *HEADER], rows)


@app.command()
def forests():
    """The forest alone, on patches whose side is known. No test frame of CVAR is used."""
    base, seed = shipped_model(PoseModel), np.random.SeedSequence

    def cut(dataset, copies):
        parts = labelled_patches(base.detector, dataset.examples, copies, seed(0), no_progress)
        return Patches.gather(parts, copies * len(dataset.examples), 21)

    generated = Patches.gather(
        generated_patches(base.detector, 40_000, seed(1), no_progress), 40_000, 21
    )
    splits = [
        (generated[4000:], generated[:4000]),
        (cut(cvar(ALIKE, 0, 0.5), 40), cut(cvar(ALIKE, 0.5, 0.7), 10)),
    ]

    def error(training, known, unseen):
        bones = Skeleton.learn(base.skeleton.names, known.joints).bones
        forest = train_forest(known, bones, training, seed(2), no_progress)
        return float(
            np.linalg.norm(
                vote(unseen.pixels, forest.nodes, forest.roots, 21) - unseen.joints, axis=2
            ).mean()
        )

    rows = [
        (name, *(error(training, *split) for split in splits))
        for name, training in [
            ("SIP, Euclidean", SipTraining()),
            ("SIP, geodesic", SipTraining(geodesic=True)),
            ("Fixed topology (LRF)", SipTraining(fixed_topology=True)),
        ]
    ]
    table(["Mean error, hand mm", "Generated", "CVAR, 50 to 70%"], rows)


@app.command()
def left_out():
    rows = []
    for name in ALIKE:
        others = cvar([other for other in ALIKE if other != name])
        rows.append(
            (
                name,
                *scored(train_pose(others, shipped_model(PoseModel), PoseTraining()), cvar([name])),
            )
        )
    table(["Sequence left out, 21 joints", *HEADER], rows)


if __name__ == "__main__":
    app()
