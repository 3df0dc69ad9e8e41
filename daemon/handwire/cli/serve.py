from functools import partial
from typing import Annotated

from typer import Option

from handwire.cli import options, terminal


def serve(
    sources: options.Sources,
    bind: options.Bind = None,
    every_frame: Annotated[
        bool, Option("--every-frame", help="Drop no frame; wait for slow subscribers.")
    ] = False,
    wait_for: Annotated[int, Option(min=0, metavar="N", help="Start once N have subscribed.")] = 0,
    speed: Annotated[float, Option(help="Times the file's own rate; 0 is flat out.")] = 1.0,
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
    """Publish the hands in each source over ZeroMQ."""
    terminal.exit_on_stop_signals()
    from handwire.service import serve as service
    from handwire.service.capture import Playback
    from handwire.sources import by_unique_name, open_source
    from handwire.tracker import Tracker
    from handwire_client import default_endpoint

    service.serve(
        by_unique_name(
            open_source(source, fps=fps, intrinsics=intrinsics, depth_unit_mm=depth_unit)
            for source in sources
        ),
        partial(
            Tracker,
            model,
            backend=backend,
            method=method,
            smooth=smooth,
            mirrored=mirrored,
            neighbours=neighbours,
            decay=decay,
            width=width,
        ),
        bind or default_endpoint(),
        Playback(every_frame, speed),
        wait_for,
        terminal.catch_stop_signals(),
    )
