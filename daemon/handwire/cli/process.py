import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from handwire.cli import options, terminal


def process(
    sources: options.Sources,
    out: Annotated[Path, Option(metavar="DIR", help="Gets a .jsonl file for each source.")],
    masks: Annotated[bool, Option("--masks", help="Also write a PNG mask a frame.")] = False,
    fps: options.Fps = None,
    model: options.Model = None,
    backend: options.Backend = "auto",
    method: options.Method = "default",
    intrinsics: options.Intrinsics = None,
    depth_unit: options.DepthUnit = 1.0,
    mirrored: options.Mirrored = False,
    smooth: options.Smooth = True,
    neighbours: options.Neighbours = None,
    decay: options.Decay = None,
    width: options.Width = None,
) -> None:
    """Write the hands in every frame to files, with no sockets."""
    from handwire.batch import process_source
    from handwire.sources import by_unique_name, open_source
    from handwire.tracker import Tracker

    named = by_unique_name(
        open_source(source, fps=fps, intrinsics=intrinsics, depth_unit_mm=depth_unit)
        for source in sources
    )
    tracker = Tracker(
        model,
        backend=backend,
        method=method,
        smooth=smooth,
        mirrored=mirrored,
        neighbours=neighbours,
        decay=decay,
        width=width,
    )
    with tracker, terminal.progress_bars() as progress:
        for source in named.values():
            tracker.prepare(source.sample)
        logging.getLogger(__name__).info("%s", tracker.backend_note)
        for name, source in named.items():
            frames = process_source(name, source, tracker, out, masks=masks, progress=progress)
            print(f"{out / name}.jsonl: {frames} frames")
