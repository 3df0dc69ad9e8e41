"""Joint errors on CVAR, with the hand found automatically and each frame alone."""

from dataclasses import replace

import numpy as np
import typer
from scipy.stats import spearmanr

from common import data_folder, table
from handwire import Tracker, open_source
from handwire.datasets.pose import Overrides, read_pose_datasets
from handwire.estimators.anatomy import MEDIAPIPE_JOINTS
from handwire.estimators.depth.model import PoseModel
from handwire.estimators.depth.skeleton import Skeleton
from handwire.evaluation.pose_scores import FOUND_WITHIN_MM, score_pose
from handwire.models.store import shipped_model
from handwire.support.parallel import no_progress
from handwire.training.depth.patches import Patches, generated_patches, labelled_patches
from handwire.training.depth.pose import PoseTraining, train_pose
from handwire.training.depth.sip import SipTraining, train_forest
from handwire_kernels.cpu.pose import vote

app = typer.Typer(add_completion=False)
ALIKE = ("P4", "P6", "P7")  # P1's bones are 1.43 times as long
KINECT_CAMERA = (363.9, 363.9, 255.4, 206.3)
HEADER = ["Mean error, mm", "Within 40 mm, %", "Missed", "Extra hands", "Side right, %"]


def cvar(names, start=0.0, stop=1.0):
    sets = [read_pose_datasets([data_folder() / "cvar" / name], Overrides()) for name in names]
    parts = (
        each.examples[int(start * len(each.examples)) : int(stop * len(each.examples))]
        for each in sets
    )
    return replace(sets[0], examples=[example for part in parts for example in part])


def scored(model, dataset, method="default"):
    with Tracker(model, backend="cpu", method=method) as tracker:
        return columns(score_pose(tracker, dataset))


def columns(scores):
    keys = "mean_error_mm", "within_40_mm", "missed", "extra_hands", "side_right"
    error_mm, within, missed, extra, side_right = map(scores.to_dict().get, keys)
    return [error_mm, 100 * within, missed, extra, 100 * side_right]


@app.command()
def shipped(model: str | None = None):
    """Each frame alone, and then as a video. The last 30% had no part in any choice."""
    rows, pairs = [], []
    with Tracker(model, backend="cpu") as tracker:
        for name in (*ALIKE, "P1"):
            dataset = cvar([name])
            scores = score_pose(tracker, dataset)
            errors_mm, late = scores.errors_mm.mean(axis=1), int(0.7 * len(dataset.examples))
            frames = [example.frame() for example in dataset.examples]
            hands = (tracker.process(frame).hands for frame in frames)
            expected_mm = np.array(
                [min((1000 * h.error for h in each), default=np.nan) for each in hands]
            )
            pairs.append([expected_mm, errors_mm])
            tracker.reset()
            video = [replace(each, still=False, time_s=n / 30) for n, each in enumerate(frames)]
            followed_mm = [
                nearest_error_mm(tracker.process(frame).hands, truth, scores.joint_names)
                for frame, truth in zip(video, scores.truth_mm, strict=True)
            ]
            late_mm = np.nanmean(errors_mm[late:])
            ratio = np.nanmean(expected_mm[late:]) / late_mm
            rows.append((name, *columns(scores), np.nanmean(followed_mm), late_mm, ratio))
        more = ["As a video, mm", "Last 30%, mm", "There, `error` over the real"]
        table(["`shipped`, 19 joints", *HEADER, *more], rows)
        correlation = spearmanr(*np.hstack(pairs), nan_policy="omit")[0]
        print(f"\nRank correlation of `error` with the real error: {correlation:.2f}")

        frames = open_source(data_folder() / "kinect", intrinsics=KINECT_CAMERA).frames()
        counts = [len(tracker.process(frame).hands) for frame in frames]
        gesturing, empty = (np.bincount(part, minlength=3) for part in (counts[:60], counts[60:]))
        print(f"Kinect, frames with 0, 1 and 2 hands: gesturing {gesturing}, empty room {empty}")


def nearest_error_mm(hands, truth_mm, names):
    rows = [MEDIAPIPE_JOINTS.index(name) for name in names]
    errors = (np.linalg.norm(1000 * hand.joints[rows] - truth_mm, axis=1).mean() for hand in hands)
    return min((each for each in errors if each < FOUND_WITHIN_MM), default=np.nan)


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


if __name__ == "__main__":
    app()
