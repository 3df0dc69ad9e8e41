import os
import threading
import webbrowser
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from handwire.cli import options, terminal
from handwire.errors import HandwireError
from handwire.exports import check_installed

if TYPE_CHECKING:
    from handwire.viewer.server import Viewer

Port = Annotated[int, Option(min=0, max=65535, help="On 127.0.0.1. 0 takes a free one.")]
Open = Annotated[bool, Option("--open/--no-open", help="Open a browser, if there is a display.")]


@options.takes(options.CLIENT)
def view(
    port: Port = 0,
    allow_origin: Annotated[
        list[str] | None, Option(metavar="ORIGIN", help="A web app that may read the feed.")
    ] = None,
    open_browser: Open = True,
    foxglove: Annotated[
        bool, Option("--foxglove", help="Also print the address for Foxglove.")
    ] = False,
    **flags: Any,
) -> None:
    """Show a service's hands in the browser, and calibrate it there."""
    terminal.exit_on_stop_signals()
    from handwire.viewer.server import Viewer

    viewer = Viewer(**options.client_arguments(**flags), port=port, guests=allow_origin or [])
    if foxglove:
        check_installed("foxglove")
        print(f"In Foxglove, open a connection to {viewer.gate.foxglove_address}", flush=True)
    show(viewer, open_browser and not foxglove)
    viewer.thread.join()
    raise HandwireError("the viewer's server has stopped")


def show(viewer: "Viewer", open_browser: bool) -> None:
    print(f"The viewer is at {viewer.gate.address}", flush=True)
    if open_browser and (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        address = (viewer.gate.launch_address,)  # some browsers do not return until they close
        threading.Thread(target=webbrowser.open, args=address, daemon=True).start()
