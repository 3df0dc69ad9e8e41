import re
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from handwire.cli import options, terminal
from handwire.errors import HandwireError, about, require

if TYPE_CHECKING:
    from collections.abc import Iterator

    from handwire_client import Client, Event, Result


@options.takes(options.CLIENT)
def osc(
    target: Annotated[str, Argument(metavar="[HOST:]PORT", help="Default host: this machine.")],
    stream: Annotated[
        str | None, Option(metavar="NAME", help="Needed if there are several.")
    ] = None,
    **flags: Any,
) -> None:
    """Forward a service's joints and events as OSC, to TouchDesigner, Max or Unity."""
    terminal.exit_on_stop_signals()
    from pythonosc.udp_client import SimpleUDPClient

    from handwire_client import Client, ServiceError

    if not (parts := re.fullmatch(r"(?:(.+):)?([0-9]{1,5})", target)) or int(parts[2]) >= 1 << 16:
        raise HandwireError(f"give a PORT or HOST:PORT, not {target!r}")
    given = options.client_arguments(**flags)
    endpoints, streams = filter(None, [given["endpoint"]]), [stream] if stream else []
    with about(target):
        sender = SimpleUDPClient((parts[1] or "127.0.0.1").strip("[]"), int(parts[2]))
    with Client(*endpoints, streams=streams, latest=True, keys=given["keys"]) as client:
        try:
            for message in _messages(_of_one_stream(client)):
                with about(target):
                    sender.send_message(*message)
        except ServiceError as error:
            raise HandwireError(f"the service failed: {error}") from error


def _of_one_stream(client: "Client") -> "Iterator[Event | Result]":
    """Keep to one stream. Two cameras' hands would overwrite each other at the same addresses."""
    followed = ""
    for news in client.events(with_results=True):
        if news.stream and news.stream != followed:
            names = ", ".join(sorted((followed, news.stream)))
            is_alone = client.states().get(followed) != "running"
            require(is_alone, f"the service has several streams: give --stream one of {names}")
            followed = news.stream
        yield news


def _messages(all_news: "Iterator[Event | Result]") -> "Iterator[tuple[str, Any]]":
    from handwire_client import Event

    shown: set[int] = set()  # the ids in the last result
    for news in all_news:
        if not isinstance(news, Event):
            shown = {hand.id for hand in news.hands}
            yield from _of_result(news)
            continue
        if (
            news.type == "leave" and news.id in shown
        ):  # its camera has gone, so no frame will say so
            yield f"/hands/{news.side}/present", 0
        # A name is an argument, never part of an address, where it could be taken for a pattern.
        yield f"/hands/{news.side or 'all'}/event/{news.type}", [news.name or "", news.id or 0]


def _of_result(result: "Result") -> "Iterator[tuple[str, Any]]":
    for side, hand in (("left", result.left), ("right", result.right)):
        yield f"/hands/{side}/present", int(hand is not None)
        if not hand:
            continue
        size = result.width, result.height
        values = {
            "centre": [hand.centre[0] / size[0], hand.centre[1] / size[1]],
            "pinch": hand.pinch,
            "grab": hand.grab,
            "contact": hand.contact,
            "gesture": hand.gesture or "",
            "joints": None if hand.joints is None else hand.joints.ravel().tolist(),
            "keypoints": None
            if hand.keypoints is None
            else (hand.keypoints / size).ravel().tolist(),
        }
        yield from ((f"/hands/{side}/{key}", v) for key, v in values.items() if v is not None)
