import json
import logging
import sys
from typing import Any

from handwire.cli import options, terminal
from handwire.errors import require

log = logging.getLogger(__name__)


@options.takes(options.CLIENT)
def listen(as_json: options.Json = False, **flags: Any) -> None:
    """Print a service's results until it stops; as JSON lines when piped."""
    terminal.exit_on_stop_signals()
    from handwire_client import Subscriber, protocol

    describe = json.dumps if as_json or not sys.stdout.isatty() else terminal.result_line
    with Subscriber(**options.client_arguments(**flags)) as subscriber:
        if sys.stdout.isatty():
            log.info("listening to %s", subscriber.endpoint)
        for kind, body in subscriber:
            if kind == protocol.HANDS:
                print(describe(body), flush=True)
            elif body["state"] == "stopped":
                require(not body["error"], f"the service failed: {body['error']}")
            elif body["state"] not in protocol.FINAL_STATES:
                log.info(
                    "%s is %s",
                    body["stream"],
                    ": ".join(filter(None, [body["state"], body["error"]])),
                )
