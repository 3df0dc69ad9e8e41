import math
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from handwire.cli import logs, options, terminal


@options.takes(options.SERVICE)
def replay(
    file: Annotated[Path, Argument(help="A file that `record` wrote.")],
    start: Annotated[float, Option(min=0, metavar="SECONDS", help="From the first result.")] = 0,
    end: Annotated[float | None, Option(min=0, metavar="SECONDS")] = None,
    loop: Annotated[bool, Option("--loop", help="Play it again and again.")] = False,
    **flags: Any,
) -> None:
    """Publish a recording as it happened."""
    terminal.exit_on_stop_signals()
    logs.use_json(flags.get("json_logs", False))
    from handwire.service.config import service_settings
    from handwire.service.replay import Excerpt, Replay
    from handwire.service.serve import serve

    excerpt = Excerpt(start, math.inf if end is None else end, loop)
    serve(
        service_settings(flags),
        lambda shared: Replay(shared, file, excerpt),
        terminal.catch_stop_signals(),
    )
