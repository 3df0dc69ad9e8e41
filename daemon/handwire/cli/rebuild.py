"""Rebuilds the shipped models. NOTICE credits the data."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from handwire.cli.terminal import progress_bars
from handwire.datasets.color import read_color_datasets
from handwire.estimators.anatomy import MEDIAPIPE_JOINTS
from handwire.estimators.depth.model import PoseModel
from handwire.estimators.masks.crop import CropMaskModel
from handwire.estimators.masks.model import ColorModel
from handwire.models.store import check_output, load_kind, save_model, shipped_path
from handwire.synthetic.scene import GeneratedExample
from handwire.training.depth.detector import train_detector
from handwire.training.depth.pose import PoseTraining, train_on_generated
from handwire.training.masks.color_model import ColorTraining, train_color

app = typer.Typer(add_completion=False)

Without = Annotated[str, typer.Option(help="A kitchen to leave out, for scoring on it.")]
Checkpoint = Annotated[Path, typer.Option(help="A file from which the same command resumes.")]


@app.command()
def color(
    data: Path,
    start: Annotated[Path, typer.Argument(help="The colour model whose network is trained on.")],
    output: Path,
    checkpoint: Checkpoint,
    without: Without = "",
    steps: int = 20_000,
    rate: float = 0.003,
    seed: int = 0,
    kept: Annotated[float, typer.Option(help="The share of the change to keep.")] = 1.0,
) -> None:
    """Train the mask network further, and grow new forests. Needs the `train` extra."""
    if without and output.resolve() == shipped_path(ColorModel).resolve():
        raise typer.BadParameter("a model for scoring must not be shipped: give another output")
    from handwire.training.masks.base_network import train_masks
    from handwire.training.masks.corpus import gather_materials, kitchen_frames
    from handwire.training.networks.muon import Schedule

    check_output(output, ColorModel, [start])
    network = load_kind(ColorModel, start).network
    if network is None:
        raise typer.BadParameter(f"{start} has no mask network")
    examples = kitchen_frames(data, without) + list(read_color_datasets([data / "cmu"]))
    examples += [GeneratedExample(time_s) for time_s in (-10.0, -20.0, -30.0)]
    materials, schedule = gather_materials(data, without), Schedule(steps, rate, seed)
    with progress_bars() as progress:
        trained = train_masks(network, materials, schedule, checkpoint, progress)
        model = train_color(examples, ColorTraining(pool_size=len(examples)), progress=progress)
    network = replace(network, weights=(1 - kept) * network.weights + kept * trained.weights)
    save_model(replace(model, network=network, is_calibrated=False).check(), output)


@app.command()
def crop_mask(
    data: Path, output: Path, checkpoint: Checkpoint, without: Without = "", steps: int = 3000
) -> None:
    """Train the network that gives a hand its mask from a crop. Needs the `train` extra."""
    from handwire.training.masks.corpus import training_labels
    from handwire.training.masks.crop_network import RATE, stored_crops, train_crop_mask
    from handwire.training.masks.labels import with_pictures
    from handwire.training.networks.muon import Schedule

    check_output(output, CropMaskModel)
    crops = stored_crops(with_pictures(data, training_labels(data, without)))
    with progress_bars() as progress:
        model = train_crop_mask(crops, Schedule(steps, RATE), checkpoint, progress)
    save_model(model.check(), output)


@app.command()
def wearer(data: Path) -> None:
    """Print the weights for `estimators/wearer.py`."""
    from handwire.training.wearer import fit_wearer

    weights, bias = fit_wearer(data)
    print(f"WEIGHTS = {tuple(weights)}\nBIAS = {bias}")


@app.command()
def pose(
    output: Path = shipped_path(PoseModel),  # noqa: B008
    start: Annotated[Path | None, typer.Option(help="A pose model to train further.")] = None,
    seed: int = 0,
) -> None:
    """Train the depth model on generated hands alone."""
    check_output(output, PoseModel, [start])
    earlier = load_kind(PoseModel, start) if start else None
    if earlier and earlier.skeleton.names != MEDIAPIPE_JOINTS:
        raise typer.BadParameter(f"{start} has other joints than the generated hand")
    detector, arrays = (earlier.detector, earlier.arrays) if earlier else (None, None)
    training = PoseTraining(steps=7500, seed=seed)
    with progress_bars() as progress:
        detector = train_detector(160_000, 9000, seed, progress, detector)
        save_model(train_on_generated(detector, 400_000, training, progress, arrays), output)


if __name__ == "__main__":
    app()
