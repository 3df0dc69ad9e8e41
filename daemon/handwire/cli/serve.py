from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from handwire.cli import logs, options, terminal


@options.takes(options.SERVICE, options.STREAM)
def serve(
    sources: Annotated[
        list[str] | None, Argument(metavar="SOURCE...", help=options.SOURCE_HELP)
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="TOML", help="A settings file. Flags override it.")
    ] = None,
    **flags: Any,
) -> None:
    """Publish the hands in each source over ZeroMQ."""
    terminal.exit_on_stop_signals()
    logs.use_json(flags.get("json_logs", False))
    from handwire.service import serve as service
    from handwire.service.config import configure
    from handwire.service.streams import Streams

    read_settings = partial(configure, config, sources or [], flags)
    settings, streams = read_settings()
    logs.use_json(settings.json_logs)
    service.serve(
        settings,
        lambda shared: Streams(shared, streams, read_settings),
        terminal.catch_stop_signals(),
    )
