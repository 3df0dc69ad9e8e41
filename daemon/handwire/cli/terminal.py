"""Signals, progress bars and result lines."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


def catch_stop_signals() -> Callable[[], bool]:
    """From now on Ctrl-C and SIGTERM only make the returned function true."""
    received: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: received.append(number))
    return lambda: bool(received)


def exit_on_stop_signals() -> None:
    """For start-up, when there is nothing to tidy and no loop to notice a flag."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress, TaskID

    console = Console(stderr=True, quiet=not sys.stderr.isatty())
    tasks: dict[str, TaskID] = {}
    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console) as bars:

        def show(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(escape(stage), total=total or None)
            bars.update(tasks[stage], completed=done)

        yield show


def result_line(result: dict[str, Any]) -> str:
    heading = f"{result['stream']} {result['frame']:6d} {result['time']:8.2f} s"
    return "   ".join([heading, *(list(map(_hand_summary, result["hands"])) or ["no hands"])])


def _hand_summary(hand: dict[str, Any]) -> str:
    x, y = hand["centre"]
    summary = f"{hand['side']} #{hand['id']} at {x:4.0f},{y:4.0f} ({hand['confidence']:.2f})"
    if "joints" in hand:
        summary += f" {hand['joints'][0][2]:.2f} m"
    return f"{summary} pinch {hand['pinch']:.1f}" if "pinch" in hand else summary
