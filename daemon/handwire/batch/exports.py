"""The other forms of a job's results: PNG masks, CSV, COCO and an overlay video."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np

from handwire.batch.job import SUFFIXES, Job
from handwire.files import atomic_write
from handwire.frame import Frame
from handwire.result import MASK_VALUES, Hand, Result
from handwire.tracker import Tracker
from handwire_client import protocol

Writer = Callable[[Frame, Result], None]

SCALARS = ("id", "side", "confidence", "angle")
DEPTH_SCALARS = ("error", "pinch", "grab")
VECTORS = {"box": "xywh", "centre": "xy", "velocity": "xy"}
CATEGORIES = [{"id": value, "name": f"{side} hand"} for side, value in MASK_VALUES.items()]


def open_writers(job: Job, tracker: Tracker, cleanup: ExitStack) -> list[Writer]:
    """For what needs more than a line of results holds."""
    writers: list[Writer] = []
    if "masks" in job.outputs:
        job.file("").mkdir(exist_ok=True)
        writers.append(partial(_write_mask, job.file("")))
    if "coco" in job.outputs:
        notes = cleanup.enter_context(job.state_file(".coco").open("a", encoding="utf-8"))
        writers.append(partial(_note_coco, notes))
    if "overlay" in job.outputs:
        from handwire.reports.overlay_video import OverlayVideo

        file = cleanup.enter_context(atomic_write(job.file(SUFFIXES["overlay"])))
        writers.append(cleanup.enter_context(closing(OverlayVideo(file, tracker))).add)
    return writers


def mask_files(job: Job) -> list[Path]:
    return [path for path in job.file("").glob("??????*.png") if path.stem.isdecimal()]


def _write_mask(folder: Path, frame: Frame, result: Result) -> None:
    options = [cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE]  # flat areas need none
    png = cv2.imencode(".png", result.mask, options)[1]
    (folder / f"{frame.index:06d}.png").write_bytes(png.tobytes())


def _note_coco(notes: IO[str], frame: Frame, result: Result) -> None:
    width, height = result.size
    image = {"id": result.frame, "file_name": f"{result.frame:06d}.png", "time": result.time}
    annotations = [_annotation(result, hand) for hand in result.hands]
    note = {"image": image | {"width": width, "height": height}, "annotations": annotations}
    notes.write(json.dumps(note, separators=(",", ":")) + "\n")


def _annotation(result: Result, hand: Hand) -> dict[str, Any]:
    """COCO's runs go down the columns, and start with background."""
    width, height = result.size
    left, _, across, _ = hand.box
    left, right = max(left, 0), min(left + across, width)
    is_hand = result.mask[:, left:right] == MASK_VALUES[hand.side]
    runs = protocol.encode_mask(np.pad(is_hand.T.ravel(), 1).view(np.uint8)[None])
    counts = np.frombuffer(runs["lengths"], "<u4").tolist()
    counts[0] += left * height - 1
    counts[-1] += (width - right) * height - 1
    return {
        "image_id": result.frame,
        "category_id": MASK_VALUES[hand.side],
        "segmentation": {"size": [height, width], "counts": counts},
        "area": sum(counts[1::2]),
        "bbox": hand.box,
        "iscrowd": 0,
        "score": round(hand.confidence, 3),
        "track_id": hand.id,
    }


def write_coco(job: Job) -> None:
    """In two passes, so that memory does not grow with the source."""
    notes = job.state_file(".coco")
    found = (each for note in _json_lines(notes) for each in note["annotations"])
    lists = {
        "images": (note["image"] for note in _json_lines(notes)),
        "annotations": ({"id": number, **each} for number, each in enumerate(found, start=1)),
    }
    with atomic_write(job.file(SUFFIXES["coco"])) as file:
        file.write(b'{"info":{},"categories":%b' % json.dumps(CATEGORIES).encode())
        for key, items in lists.items():
            file.write(f',\n"{key}":['.encode())
            for index, item in enumerate(items):
                file.write(b",\n"[not index :] + json.dumps(item, separators=(",", ":")).encode())
            file.write(b"]")
        file.write(b"}\n")


def write_csv(job: Job) -> None:
    """A row a hand, and one with empty cells for a frame that has none."""
    lines = job.file(".jsonl.partial")
    names: list[str] = next(
        (each["joint_names"] for each in _json_lines(lines) if "joint_names" in each), []
    )
    header = ["frame", "time", *SCALARS, *(f"{key}_{a}" for key in VECTORS for a in VECTORS[key])]
    # With the prefix, no name from a model file can be taken for a formula.
    header += [*DEPTH_SCALARS] * bool(names) + [f"joint_{n}_{a}" for n in names for a in "xyz"]
    with atomic_write(job.file(SUFFIXES["csv"])) as file:
        text = io.TextIOWrapper(file, "utf-8", newline="")
        table = csv.writer(text)
        table.writerow(header)
        for result in _json_lines(lines):
            for cells in [_cells(hand, bool(names)) for hand in result["hands"]] or [[]]:
                row = [result["frame"], result["time"], *cells]
                table.writerow(row + [""] * (len(header) - len(row)))
        text.detach()


def _cells(hand: dict[str, Any], has_depth: bool) -> list[Any]:
    cells = [hand[key] for key in SCALARS] + [value for key in VECTORS for value in hand[key]]
    cells += [hand.get(key) for key in DEPTH_SCALARS] * has_depth
    return cells + [value for joint in hand.get("joints", []) for value in joint]


def _json_lines(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        yield from map(json.loads, file)
