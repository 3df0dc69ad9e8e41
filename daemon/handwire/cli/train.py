import shutil
import zlib
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from handwire.cli import options, terminal
from handwire.errors import require

app = Typer(help="Train a model from labelled data.", no_args_is_help=True, rich_markup_mode=None)

Seed = Annotated[int, Option(min=0, max=2**31, help="The same seed gives the same model.")]


@app.command()
def color(
    datasets: options.Datasets,
    output: options.Output,
    base: Annotated[
        str | None,
        Option(metavar="MODEL|none", help="The model to build on. Default: the shipped one."),
    ] = None,
    pool_size: Annotated[int, Option(help="At most this many forests, one a frame.")] = 50,
    single: Annotated[bool, Option("--single", help="One forest for all frames.")] = False,
    fit_sides: Annotated[
        bool, Option("--fit-sides", help="Refit the left/right model to these masks.")
    ] = False,
    neighbours: options.Neighbours = None,
    decay: options.Decay = None,
    width: options.Width = None,
    mirrored: options.Mirrored = False,
    seed: Seed = 0,
) -> None:
    """Train a colour model from folders that hold frames/ and masks/."""
    from handwire.datasets.color import read_color_datasets
    from handwire.estimators.forests.settings import ColorSettings
    from handwire.estimators.masks.model import ColorModel
    from handwire.models.store import check_output, load_kind, save_model, shipped_path
    from handwire.training.masks.color_model import ColorTraining, train_color

    settings = ColorSettings().overridden(neighbours=neighbours, decay=decay, width=width)
    training = ColorTraining(settings, pool_size, single, fit_sides, seed)
    examples = read_color_datasets(datasets, mirrored=bool(mirrored))
    base_model = None if base == "none" else load_kind(ColorModel, base or shipped_path(ColorModel))
    check_output(output, ColorModel, [base or shipped_path(ColorModel)])
    with terminal.progress_bars() as progress:
        model = train_color(examples, training, base_model, progress)
    save_model(model, output)
    print(f"{output}: {len(model.forests)} forests, from {len(examples)} frames")


@app.command()
def pose(
    datasets: options.Datasets,
    output: options.Output,
    intrinsics: options.Intrinsics = None,
    depth_unit: options.DepthUnit = 1.0,
    side: options.LabelledSide = None,
    trees: Annotated[int, Option(min=1, max=64, help="In the SIP forest.")] = 8,
    distance: Annotated[
        Literal["euclidean", "geodesic"], Option(help="By which joints are clustered.")
    ] = "euclidean",
    topology: Annotated[
        Literal["adaptive", "fixed"], Option(help="fixed: the Latent Regression Forest.")
    ] = "adaptive",
    effort: Annotated[
        float, Option(min=0.001, max=20, help="Scales the cascade's training, and so its time.")
    ] = 1.0,
    seed: Seed = 0,
) -> None:
    """Train a pose model from depth images with labelled joints."""
    from handwire.datasets.pose import Overrides, read_pose_datasets
    from handwire.estimators.depth.model import PoseModel
    from handwire.models.store import check_output, save_model, shipped_model, shipped_path
    from handwire.training.depth.pose import PoseTraining, train_pose
    from handwire.training.depth.sip import SipTraining

    dataset = read_pose_datasets(datasets, Overrides.given(intrinsics, side, depth_unit))
    forest = SipTraining(trees, distance == "geodesic", topology == "fixed")
    training = PoseTraining(forest, seed=seed).scaled(effort)
    check_output(output, PoseModel, [shipped_path(PoseModel)])
    with terminal.progress_bars() as progress:
        model = train_pose(dataset, shipped_model(PoseModel), training, progress)
    save_model(model, output)
    print(f"{output}: {len(dataset.joint_names)} joints, from {len(dataset.examples)} frames")


@app.command()
def joints(
    datasets: Annotated[list[Path], Argument(metavar="COCO...", help="Files of 21 keypoints.")],
    output: options.Output,
    base: Annotated[
        Path | None, Option(metavar="MODEL", help="Default: the shipped model.")
    ] = None,
    steps: Annotated[int, Option(min=1, help="For each of the model's networks.")] = 1000,
) -> None:
    """Fine-tune the model that finds joints in colour. Run it again to resume."""
    require(find_spec("torch"), "training joints needs the extra: pip install '.[train]'")
    from handwire.datasets.keypoints import read_keypoint_set
    from handwire.estimators.joints.model import JointModel
    from handwire.models.store import check_output, load_kind, save_model, shipped_path
    from handwire.training.joints.fine_tuning import fine_tune

    base = base or shipped_path(JointModel)
    clips = [clip for path in datasets for clip in read_keypoint_set(path)]
    start = load_kind(JointModel, base)
    check_output(output, JointModel, [base])
    # Checkpoints of other data or settings must not be taken up.
    stamps = [(str(each.resolve()), each.stat().st_mtime_ns) for each in (base, *datasets)]
    work = output.with_name(
        f"{output.name}.{zlib.crc32(repr((stamps, steps)).encode()):08x}.partial"
    )
    with terminal.progress_bars() as progress:
        save_model(fine_tune(start, clips, work, steps, progress), output)
    shutil.rmtree(work)
    print(f"{output}: from {sum(len(clip.labels) for clip in clips)} pictures")
