import json
import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from handwire.cli import options, terminal
from handwire.errors import require

log = logging.getLogger(__name__)


@options.takes(options.TRACKING)
def evaluate(
    datasets: options.Datasets,
    worst: Annotated[
        Path | None, Option(metavar="PNG", help="Write a picture of the worst frames.")
    ] = None,
    curve: Annotated[
        Path | None, Option(metavar="PNG", help="Pose: plot the worst-joint curve.")
    ] = None,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Pose: score these results, not a model.")
    ] = None,
    as_json: options.Json = False,
    intrinsics: options.Intrinsics = None,
    depth_unit: options.DepthUnit = 1.0,
    side: options.LabelledSide = None,
    **flags: Any,
) -> None:
    """Score a model against labelled data, colour or depth."""
    from handwire.datasets.color import read_color_datasets
    from handwire.datasets.pose import Overrides, label_files, read_pose_datasets
    from handwire.evaluation import color_report as color
    from handwire.evaluation import color_scores, pose_scores
    from handwire.evaluation import pose_report as pose
    from handwire.settings import Tracking
    from handwire.support.files import check_replaceable
    from handwire.support.signed_png import is_signed, write_png

    require(not worst or worst != curve, "--worst and --curve need a file each")
    for picture in filter(None, (worst, curve)):
        check_replaceable(picture, is_signed)
        _check_apart(picture, datasets)
    with Tracking(**flags).tracker() as tracker:
        if label_files(datasets[0]):
            dataset = read_pose_datasets(datasets, Overrides.given(intrinsics, side, depth_unit))
            with terminal.progress_bars() as progress:
                joints = (
                    pose_scores.score_predictions(predictions, dataset)
                    if predictions
                    else pose_scores.score_pose(tracker, dataset, progress)
                )
            print((json.dumps if as_json else pose.score_table)(joints.to_dict()))
            if curve:
                write_png(curve, pose.curve_picture(joints))
            if worst:
                write_png(worst, pose.worst_frames(dataset, joints))
        else:
            examples = read_color_datasets(datasets)
            require(not (curve or predictions), "--curve and --predictions are for pose data sets")
            with terminal.progress_bars() as progress:
                masks = color_scores.score_color(tracker, examples, progress)
            print((json.dumps if as_json else color.score_table)(masks.to_dict()))
            if worst:
                write_png(worst, color.worst_frames(tracker, examples, masks.frame_f1()))
    if not predictions:
        log.info("%s", tracker.backend_note)


def _check_apart(picture: Path, datasets: list[Path]) -> None:
    """Masks that `process` wrote are signed too, and a data set may hold them as its labels."""
    for dataset in datasets:
        is_among = picture.resolve().parent in [dataset.resolve() / x for x in ("frames", "masks")]
        require(not is_among, f"{picture} would be among the images of {dataset}")
