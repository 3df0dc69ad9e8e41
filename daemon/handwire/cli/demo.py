import threading
from typing import Annotated

from typer import Option

from handwire.cli import options, terminal
from handwire.cli.serve import serve

FRAMES_A_LINE = 15


def demo(
    bind: options.Bind = None,
    frames: Annotated[int | None, Option(min=1, help="Stop after this many frames.")] = None,
    backend: options.Backend = None,
) -> None:
    """Run the service on a generated colour and depth scene, and print its results."""
    terminal.exit_on_stop_signals()
    from handwire_client import Subscriber, protocol

    def show() -> None:
        with Subscriber(bind) as subscriber:
            for kind, body in subscriber:
                if kind == protocol.HANDS and body["frame"] % FRAMES_A_LINE == 0:
                    print(terminal.result_line(body), flush=True)

    Subscriber(bind).close()  # a bad endpoint fails here, not in the thread
    print("This scene is generated: no camera is in use. Ctrl-C stops it.", flush=True)
    print("The first run compiles its kernels, which takes some seconds.", flush=True)
    printer = threading.Thread(target=show, daemon=True)
    printer.start()
    serve(sources=[f"generated-both:{frames or ''}"], bind=bind, backend=backend)
    printer.join(0.1)
