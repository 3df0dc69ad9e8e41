"""Rebuilds the shipped joint model. NOTICE credits the starting weights and the data."""

from pathlib import Path
from typing import Annotated

import typer

from handwire.estimators.joints.model import JointModel
from handwire.models.store import check_output, save_model
from handwire.training.joints import mediapipe
from handwire.training.joints.clutter import clutter
from handwire.training.joints.corpus import label_corpus, load_corpus
from handwire.training.joints.landmark_task import Weighted
from handwire.training.joints.recipe import train_joints
from handwire.training.joints.rendered import rendered_hands
from handwire.training.joints.teacher import Teacher
from handwire.training.networks.anchored import Schedule

SHARES = {
    "hagrid": 0.26,
    "digits": 0.12,
    "cmu": 0.01,
    "signing": 0.11,
    "people": 0.03,
    "holoassist": 0.07,
    "kitchen": 0.16,
    "hot3d": 0.3,
    "clutter": 0.06,
    "rendered": 0.18,
}
SCHEDULES = {
    "detector": Schedule(3400, 1e-3, frozen_layers=18, kept=0.55),
    "fast": Schedule(11000, 5e-4, frozen_layers=10, kept=0.75),
    "best": Schedule(6000, 3e-4, frozen_layers=12, kept=0.75),
}


Data = Annotated[Path, typer.Argument(help="The folder of recordings.")]
Modules = Annotated[Path, typer.Argument(help="mediapipe/modules, of MediaPipe 0.10.21.")]
Work = Annotated[Path, typer.Argument(help="A folder for labels and checkpoints.")]


def main(data: Data, modules: Modules, work: Work, output: Path) -> None:
    """Label the footage and train the three networks. The same command resumes."""
    check_output(output, JointModel)
    lite, full = (mediapipe.landmark_network(modules, name) for name in ("lite", "full"))
    start = JointModel(mediapipe.palm_network(modules, "lite"), lite, full)
    save_model(train_joints(start, _sets(data, modules, work), SCHEDULES, work, _report), output)


def _sets(data: Path, modules: Path, work: Path) -> Weighted:
    label_corpus(data, Teacher(modules), work / "labels", _report)
    corpus = load_corpus(work / "labels", held_out=False) | {"clutter": clutter(1000)}
    backgrounds = [each.bgr for each in corpus["clutter"][:100] + corpus["people"]]
    corpus["rendered"] = rendered_hands(5000, backgrounds)
    return [(SHARES[name], examples) for name, examples in corpus.items()]


def _report(stage: str, done: int, total: int) -> None:
    if done == total or done % max(total // 20, 1) == 0:
        print(f"{stage}: {done} of {total}", flush=True)


if __name__ == "__main__":
    typer.run(main)
