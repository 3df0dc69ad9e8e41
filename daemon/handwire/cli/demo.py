import threading
from typing import Annotated, Any

from typer import Argument, Option

from handwire.cli import options, terminal, view
from handwire.cli.serve import serve
from handwire.errors import require

SECONDS_A_LINE = 0.5


@options.takes(options.STREAM)
def demo(
    source: Annotated[
        str | None, Argument(help=f"Default: a generated scene. {options.SOURCE_HELP}")
    ] = None,
    bind: options.Bind = None,
    frames: Annotated[int | None, Option(min=1, help="Generate only this many frames.")] = None,
    port: view.Port = 0,
    open_browser: view.Open = True,
    **flags: Any,
) -> None:
    """Run the service and the viewer together, and print the results. A file loops."""
    terminal.exit_on_stop_signals()
    from handwire.viewer.server import Viewer

    require(not (source and frames), "--frames is for the generated scene")
    view.show(Viewer(bind, None, port), open_browser)
    if not source:
        print("This scene is generated: no camera is in use. Ctrl-C stops it.", flush=True)
    printer = threading.Thread(target=_print_results, args=(bind,), daemon=True)
    printer.start()
    # Every user of the machine can reach a port, so a real camera's images never go to one.
    is_private = not source or not bind or bind.startswith("ipc://")
    sources = [source or f"generated-both:{frames or ''}"]
    serve(sources=sources, bind=bind, publish_frames=is_private, loop=bool(source), **flags)
    printer.join(0.1)


def _print_results(endpoint: str | None) -> None:
    from handwire_client import Subscriber, protocol

    printed_s = None
    with Subscriber(endpoint) as subscriber:
        for kind, body in subscriber:
            if kind != protocol.HANDS:
                continue
            if printed_s is None or abs(body["time"] - printed_s) >= SECONDS_A_LINE:
                printed_s = body["time"]
                print(terminal.result_line(body), flush=True)
