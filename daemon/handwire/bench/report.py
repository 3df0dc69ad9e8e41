"""What `handwire bench` measures."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, replace
from itertools import islice
from typing import Any

from handwire.bench.commands import Process, first_result_s, time_service
from handwire.bench.stages import time_stages
from handwire.bench.timing import resized, time_pipeline
from handwire.frame import Frame
from handwire.settings import StreamSettings
from handwire.sources.base import FileSource

Table = tuple[str, list[dict[str, Any]]]

GENERATED = "generated-both:300"
HELD_BYTES = 400 << 20
FRAMES, SERVICE_FPS = 300, 60
SIZES = {
    "color": ((640, 360), (1280, 720), (1920, 1080), (3840, 2160)),
    "depth_mm": ((424, 240), (848, 480)),
}


def measure(settings: StreamSettings, arguments: list[str]) -> Iterator[Table]:
    """Yield each table with its title. `arguments` are the same settings, written as flags."""
    source = settings.open()
    with closing(source.frames()) as stream:
        first = next(stream)
        held = min(HELD_BYTES // sum(each.nbytes for each in first.images.values()), 60)
        frames = [first, *islice(stream, held)]
    is_generated = settings.source == GENERATED
    cases = _generated_cases(frames) if is_generated else iter([(_label(first), frames)])

    pipelines, stages = [], []
    for name, case in cases:
        with settings.tracker() as tracker:
            timing = time_pipeline(tracker, case, max(FRAMES // len(case), 1))
            pipelines.append({"frames": name, "back end": tracker.backend_name, **asdict(timing)})
            if tracker.backend_name == "cpu" and (
                case[0].size[0] in (848, 1280) or not is_generated
            ):
                stages += [{"frames": name, **asdict(each)} for each in time_stages(tracker, case)]
    yield "Python API: a frame to its line of JSON", pipelines
    if stages:
        yield "Stages, each beside the least that it could take", stages

    if is_generated:
        frames = [resized(replace(each, depth_mm=None), (1280, 720)) for each in frames]
    timing, peak_mb = time_service(frames, FRAMES, SERVICE_FPS, *arguments)
    row = {"frames": _label(frames[0]), **asdict(timing), "peak_mb": peak_mb}
    yield f"serve: a pushed frame to its subscriber, {SERVICE_FPS} a second", [row]

    rows = [
        {
            "command": "serve, to its first result",
            "wall_s": first_result_s(settings.source, *arguments),
        }
    ]
    if isinstance(source, FileSource) and source.frame_count:
        with tempfile.TemporaryDirectory() as out:
            usage = Process("process", settings.source, "--out", out, *arguments).finish()
        rows.append({"command": f"process, {source.frame_count} frames", **asdict(usage)})
    yield "Whole commands, with start-up and decoding", rows


def _generated_cases(frames: list[Frame]) -> Iterator[tuple[str, list[Frame]]]:
    for kind, sizes in SIZES.items():
        other = {name: None for name in SIZES if name != kind}
        for size in sizes:
            held = HELD_BYTES // (3 * size[0] * size[1])
            case = [resized(replace(each, **other), size) for each in frames[:held]]  # type: ignore[arg-type]
            yield _label(case[0]), case


def _label(frame: Frame) -> str:
    kinds = " and ".join({"color": "colour", "depth_mm": "depth"}[name] for name in frame.images)
    return "{} {}x{}".format(kinds, *frame.size)
