"""Rebuilds the shipped models. NOTICE credits the data."""

import csv
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from handwire.cli.terminal import progress_bars
from handwire.datasets.color import Example, read_color_datasets
from handwire.estimators.depth.model import PoseModel
from handwire.estimators.masks.model import ColorModel
from handwire.models.store import check_output, save_model, shipped_path
from handwire.synthetic.scene import GeneratedExample
from handwire.training.depth.detector import train_detector
from handwire.training.depth.pose import PoseTraining, train_on_generated
from handwire.training.masks.color_model import ColorTraining, train_color

app = typer.Typer(add_completion=False)


@app.command()
def color(
    data: Path,
    without: Annotated[str, typer.Option(help="A kitchen to leave out, for scoring on it.")] = "",
    output: Annotated[Path | None, typer.Option(help="Default: the shipped model.")] = None,
    steps: int = 22_000,
) -> None:
    """Needs the `train` extra, and wants a GPU."""
    from handwire.training.masks.base_network import train_context
    from handwire.training.masks.materials import gather, rendered_arms

    if without and not output:
        raise typer.BadParameter("a model for scoring must not be shipped: give --output")
    output = output or shipped_path(ColorModel)
    check_output(output, ColorModel)
    with (data / "kitchen/kitchens.csv").open() as file:
        kitchen_of = {row["clip"]: row["kitchen"] for row in csv.DictReader(file)}
    by_clip = groupby(
        read_color_datasets([data / "kitchen"]), lambda each: each.name.rpartition("_")[0]
    )
    videos: list[list[Example]] = [
        list(frames) for clip, frames in by_clip if kitchen_of[clip] != without
    ]
    videos += [[photo] for photo in read_color_datasets([data / "cmu"])]
    examples = [example for video in videos for example in video]
    examples += [GeneratedExample(time_s) for time_s in (-10.0, -20.0, -30.0)]
    with progress_bars() as progress:
        model = train_color(examples, ColorTraining(pool_size=len(examples)), progress=progress)
        network = train_context(gather(videos, rendered_arms(1200)), steps, progress=progress)
    save_model(replace(model, network=network, is_calibrated=False).check(), output)


@app.command()
def pose(output: Path = shipped_path(PoseModel)) -> None:  # noqa: B008
    """From generated hands alone."""
    with progress_bars() as progress:
        detector = train_detector(rooms=50_000, steps=4000, seed=0, progress=progress)
        save_model(
            train_on_generated(detector, 300_000, PoseTraining(steps=6000), progress), output
        )


if __name__ == "__main__":
    app()
