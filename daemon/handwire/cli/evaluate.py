import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from handwire.cli import options, terminal
from handwire.errors import require

if TYPE_CHECKING:
    from handwire.datasets.pose import Overrides
    from handwire.support.parallel import Progress
    from handwire.tracker import Tracker

log = logging.getLogger(__name__)

Scores = tuple[dict[str, Any], str]  # for programs, and for people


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
    """Score a model against labelled data: masks, keypoints in colour, or joints in depth."""
    from handwire.datasets.pose import Overrides, label_files
    from handwire.support.files import check_replaceable
    from handwire.support.signed_png import is_signed

    require(not worst or worst != curve, "--worst and --curve need a file each")
    for picture in filter(None, (worst, curve)):
        check_replaceable(picture, is_signed)
        _check_apart(picture, datasets)
    first = datasets[0]
    if first.suffix.lower() != ".json" and label_files(first):
        overrides = Overrides.given(intrinsics, side, depth_unit)
        scores, table = _score_depth(datasets, flags, overrides, predictions, curve, worst)
    elif first.is_file() or (not (first / "frames").is_dir() and any(first.glob("*.npz"))):
        require(not (curve or predictions or worst), "keypoints get only a table of scores")
        scores, table = _score_keypoints(datasets, flags)
    else:
        require(not (curve or predictions), "--curve and --predictions are for pose data sets")
        scores, table = _score_masks(datasets, flags, worst)
    print(json.dumps(scores) if as_json else table)


@contextmanager
def _scoring(
    flags: dict[str, Any], says_backend: bool = True
) -> Iterator[tuple["Tracker", "Progress"]]:
    from handwire.settings import Tracking

    with Tracking(**flags).tracker() as tracker, terminal.progress_bars() as progress:
        yield tracker, progress
    if says_backend:
        log.info("%s", tracker.backend_note)


def _score_depth(
    datasets: list[Path],
    flags: dict[str, Any],
    overrides: "Overrides",
    predictions: Path | None,
    curve: Path | None,
    worst: Path | None,
) -> Scores:
    from handwire.datasets.pose import read_pose_datasets
    from handwire.evaluation import pose_report, pose_scores
    from handwire.support.signed_png import write_png

    dataset = read_pose_datasets(datasets, overrides)
    with _scoring(flags, says_backend=not predictions) as (tracker, progress):
        if predictions:
            scores = pose_scores.score_predictions(predictions, dataset)
        else:
            scores = pose_scores.score_pose(tracker, dataset, progress)
    if curve:
        write_png(curve, pose_report.curve_picture(scores))
    if worst:
        write_png(worst, pose_report.worst_frames(dataset, scores))
    return scores.to_dict(), pose_report.score_table(scores.to_dict())


def _score_masks(datasets: list[Path], flags: dict[str, Any], worst: Path | None) -> Scores:
    from handwire.datasets.color import read_color_datasets
    from handwire.evaluation import color_report, color_scores
    from handwire.support.signed_png import write_png

    examples = read_color_datasets(datasets)
    with _scoring({"view": "worn"} | flags) as (tracker, progress):  # masks label the wearer
        scores = color_scores.score_color(tracker, examples, progress)
        if worst:
            write_png(worst, color_report.worst_frames(tracker, examples, scores.frame_f1()))
    return scores.to_dict(), color_report.score_table(scores.to_dict())


def _score_keypoints(datasets: list[Path], flags: dict[str, Any]) -> Scores:
    from handwire.datasets.keypoints import read_keypoint_set
    from handwire.evaluation.keypoint_report import finder, score_table
    from handwire.evaluation.keypoints import score_keypoints

    clips = [clip for path in datasets for clip in read_keypoint_set(path)]
    with _scoring(flags) as (tracker, progress):
        scores = score_keypoints(finder(tracker), clips, progress).to_dict()
    return scores, score_table(scores)


def _check_apart(picture: Path, datasets: list[Path]) -> None:
    """Refuse to write into the data set, whose labels may be masks that `process` signed."""
    for dataset in datasets:
        is_among = picture.resolve().parent in [dataset.resolve() / x for x in ("frames", "masks")]
        require(not is_among, f"{picture} would be among the images of {dataset}")
