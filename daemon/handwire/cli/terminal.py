"""Signals, progress bars and result lines."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

MAX_BARS = 8


def catch_stop_signals() -> Callable[[], bool]:
    """Return a function that tells whether Ctrl-C or SIGTERM has come. They do nothing else."""
    received: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: received.append(number))
    return lambda: bool(received)


def exit_on_stop_signals() -> None:
    """Exit at once on Ctrl-C or SIGTERM. This suits start-up, when there is nothing to tidy."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    if not sys.stderr.isatty():
        yield lambda stage, done, total: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress, TaskID

    console, lock = Console(stderr=True), threading.Lock()
    tasks: dict[str, TaskID] = {}
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, redirect_stdout=sys.stdout.isatty()) as bars:

        def show(stage: str, done: int, total: int) -> None:
            with lock:
                if stage not in tasks:
                    tasks[stage] = bars.add_task(escape(stage), total=total or None)
                bars.update(tasks[stage], completed=done, total=total or None)
                if done == total and len(tasks) > MAX_BARS:
                    bars.remove_task(tasks.pop(stage))

        yield show


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def status_table(status: dict[str, Any]) -> str:
    rows = [["stream", "state", "size", "fps", "frames", "dropped", "ms p50/p90/p99", "back end"]]
    rows[0].append("models")
    problems = []
    for name, each in status["streams"].items():
        is_idle = each["idle"] and each["state"] == "running"
        rows.append(
            [
                name,
                "running, idle" if is_idle else each["state"],
                "{width}x{height}".format(**each) if each["width"] else "-",
                f"{each['source_fps'] if is_idle else each['fps']:.1f}",
                str(each["frames"]),
                str(each["dropped"]),
                "/".join(f"{ms:.1f}" for ms in (each["latency_ms"] or {}).values()) or "-",
                each["backend"] or "-",
                ", ".join(
                    f"{kind}: {file}" for kind, file in each["models"].items() if file != "shipped"
                )
                or ("shipped" if each["models"] else "-"),
            ]
        )
        problems += [f"{name}: {each['error']}"] if each["error"] else []
    summary = f"Up {status['uptime']:.0f} s, with {status['subscribers']} subscriber(s)."
    return "\n".join([table(rows), *problems, summary])


def result_line(result: dict[str, Any]) -> str:
    heading = f"{result['stream']} {result['frame']:6d} {result['time']:8.2f} s"
    return "   ".join([heading, *(list(map(_hand_summary, result["hands"])) or ["no hands"])])


def _hand_summary(hand: dict[str, Any]) -> str:
    x, y = hand["centre"]
    summary = f"{hand['side']} #{hand['id']} at {x:4.0f},{y:4.0f} ({hand['confidence']:.2f})"
    if "joints" in hand:
        summary += f" {hand['joints'][0][2]:.2f} m"
    if "pinch" in hand:
        summary += f" pinch {hand['pinch']:.1f}"
    return f"{summary} {hand['gesture']}" if "gesture" in hand else summary
