import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from handwire.cli import options, terminal


def evaluate(
    datasets: options.Datasets,
    worst: Annotated[
        Path | None, Option(metavar="PNG", help="Write a picture of the worst frames.")
    ] = None,
    as_json: options.Json = False,
    model: options.Model = None,
    backend: options.Backend = "auto",
    method: options.Method = "default",
    neighbours: options.Neighbours = None,
    decay: options.Decay = None,
    width: options.Width = None,
) -> None:
    """Score a model against labelled data."""
    from handwire.datasets.color import read_color_datasets
    from handwire.datasets.color_scores import score_color
    from handwire.images import write_png
    from handwire.pictures import worst_color_frames
    from handwire.tracker import Tracker

    examples = read_color_datasets(datasets)
    tracker = Tracker(
        model, backend=backend, method=method, neighbours=neighbours, decay=decay, width=width
    )
    with tracker:
        with terminal.progress_bars() as progress:
            scores = score_color(tracker, examples, progress)
        print(json.dumps(scores.to_dict()) if as_json else _color_report(scores.to_dict()))
        if worst:
            write_png(worst, worst_color_frames(tracker, examples, scores.frame_f1()))


def _color_report(scores: dict[str, Any]) -> str:
    from handwire.datasets.color_scores import CLASSES

    lines = [f"frames         {scores['frames']}", f"hand F1        {scores['hand_f1']:.3f}"]
    if scores["confusion"] is None:
        return "\n".join([*lines, "Binary masks name no side, so sides are not scored."])
    lines += [f"left/right F1  {scores['left_right_f1']:.3f}", ""]
    lines.append("true \\ found" + "".join(f"{name:>12}" for name in CLASSES))
    for name, row in zip(CLASSES, scores["confusion"], strict=True):
        lines.append(f"{name:<12}" + "".join(f"{share:12.3f}" for share in row))
    return "\n".join(lines)
