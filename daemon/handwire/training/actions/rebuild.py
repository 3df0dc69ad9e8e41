"""Rebuilds the shipped model of gestures and contact."""

import tempfile
from pathlib import Path

import typer

from handwire.estimators.actions.model import ActionModel
from handwire.estimators.joints.model import JointModel
from handwire.models.store import check_output, save_model, shipped_model
from handwire.support.parallel import no_progress
from handwire.training.actions.contact import train_contact
from handwire.training.actions.corpus import gather
from handwire.training.actions.gestures import joints_of, train_shapes
from handwire.training.actions.mobilenet import starting_network


def rebuild(data: Path, output: Path, steps: int = 1500) -> None:
    """HaGRID's first fold is left out, for `benchmarks/actions_accuracy.py` to score."""
    check_output(output, ActionModel)
    joints = shipped_model(JointModel)
    samples = [each for each in gather(data) if each.origin != "hagrid" or each.fold]
    layers = train_shapes(samples, joints_of(samples, joints))
    with tempfile.TemporaryDirectory() as work:
        contact = train_contact(
            starting_network(), samples, steps, Path(work, "contact.pt"), no_progress
        )
    save_model(ActionModel(contact, *layers), output)


if __name__ == "__main__":
    typer.run(rebuild)
