"""Every frame of a source, to files."""

import json
from pathlib import Path

import cv2

from handwire.errors import about
from handwire.parallel import Progress, no_progress
from handwire.sources.base import Source
from handwire.tracker import Tracker


def process_source(
    name: str,
    source: Source,
    tracker: Tracker,
    out: Path,
    *,
    masks: bool,
    progress: Progress = no_progress,
) -> int:
    """Write `name.jsonl`, which appears only when whole, and return the number of frames.

    After a failure the lines so far are in `name.jsonl.partial`.
    """
    partial = out / f"{name}.jsonl.partial"
    with about(out):
        (out / name if masks else out).mkdir(parents=True, exist_ok=True)
    tracker.reset()
    done = 0
    with partial.open("w", encoding="utf-8") as lines:
        for done, frame in enumerate(source.frames(), start=1):
            result = tracker.process(frame)
            lines.write(json.dumps(result.to_dict(), separators=(",", ":")) + "\n")
            if masks:
                png = cv2.imencode(".png", result.mask)[1]
                (out / name / f"{frame.index:06d}.png").write_bytes(png.tobytes())
            progress(name, done, source.frame_count or 0)
    partial.replace(out / f"{name}.jsonl")
    return done
