from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from handwire.cli import options, terminal
from handwire.errors import require


@options.takes(options.CLIENT)
def record(
    file: Annotated[Path, Argument(help="The .mcap file to write.")],
    frames: Annotated[
        bool, Option("--frames", help="Also the camera's images, losslessly.")
    ] = False,
    jpeg: Annotated[
        int | None, Option(min=1, max=100, metavar="QUALITY", help="Store colour as JPEG instead.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE if it exists.")] = False,
    **flags: Any,
) -> None:
    """Record a service until it stops, or until Ctrl-C."""
    should_stop = terminal.catch_stop_signals()
    from handwire.recording import recorder
    from handwire_client import Subscriber

    require(frames or not jpeg, "--jpeg needs --frames")
    recording = recorder.Recording(file, frames, jpeg, overwrite)
    recorder.check_target(recording)
    arguments = options.client_arguments(**flags)
    with Subscriber(
        topics=recording.topics, heartbeats=True, events=True, **arguments
    ) as subscriber:
        tally = recorder.record(recording, subscriber, should_stop)
    counts = [
        f"{name} {whole} frames" + f" ({tally.missing[name]} missing)" * (name in tally.missing)
        for name, whole in tally.whole.items()
    ]
    gaps = f"{tally.gaps} gap(s)" if tally.gaps else "no gaps"
    print(f"{file}: {', '.join(counts) or 'no frames'}; {gaps}")
