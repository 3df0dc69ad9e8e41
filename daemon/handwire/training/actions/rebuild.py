"""Rebuilds the shipped model of gestures and contact. Needs the `train` extra."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from handwire.estimators.actions.model import ActionModel
from handwire.models.store import check_output, save_model, shipped_model
from handwire.support.parallel import no_progress
from handwire.training.actions.contact import train_contact
from handwire.training.actions.corpus import hands_at_work, named_hands, other_free_hands
from handwire.training.actions.gestures import train_shapes

WORK_STEP = 3  # gestures need only one in so many of the hands at work


def rebuild(
    data: Path,
    output: Path,
    steps: Annotated[int, typer.Option(min=1, help="Of the contact network's training.")] = 2000,
    keep_contact: Annotated[
        bool, typer.Option(help="Fit only the gestures, as a new joint model needs.")
    ] = False,
) -> None:
    """Train the action model. A fifth of HaGRID is left out, for the benchmark to score."""
    check_output(output, ActionModel)
    named = list(named_hands(data))
    if keep_contact:
        contact = shipped_model(ActionModel).contact
    else:
        samples = [*named, *hands_at_work(data), *other_free_hands(data)]
        with tempfile.TemporaryDirectory() as work:
            contact = train_contact(samples, steps, Path(work, "contact.pt"), no_progress)
    layers = train_shapes([*named, *hands_at_work(data, WORK_STEP)])
    save_model(ActionModel(contact, *layers), output)


if __name__ == "__main__":
    typer.run(rebuild)
