import json
import sys
from typing import Annotated

from typer import Option

from handwire.cli import options, terminal
from handwire.errors import require


def listen(
    connect: Annotated[
        str | None, Option(metavar="ENDPOINT", help="Default: your own service.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Print a service's results until it stops; as JSON lines when piped."""
    terminal.exit_on_stop_signals()
    from handwire_client import Subscriber, protocol

    describe = json.dumps if as_json or not sys.stdout.isatty() else terminal.result_line
    with Subscriber(connect) as subscriber:
        if sys.stdout.isatty():
            print(f"handwire: listening to {subscriber.endpoint}", file=sys.stderr)
        for kind, body in subscriber:
            if kind == protocol.HANDS:
                print(describe(body), flush=True)
            elif body["state"] == "stopped":
                require(not body["error"], f"the service failed: {body['error']}")
