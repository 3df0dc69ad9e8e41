"""Takes up a job where an interruption left it."""

import json
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any

from handwire.analysis.events import EventLog
from handwire.result import Result
from handwire_client.events import Event

# Frames that are tracked again and not written. Smoothing and sides forget within a hundred.
WARM_UP_FRAMES = 200
SEARCH_CYCLE_FRAMES = 144  # a warm-up starts in step with the first run's searches for hands


class Resumption:
    """Cuts files that have a line for each frame back to the frames that all of them hold."""

    def __init__(self, files: Sequence[Path], at_most: float) -> None:
        """The first file holds the results."""
        self.done = int(min(at_most, *map(_whole_lines, files)))
        for path in files:
            _keep_lines(path, self.done)
        self.warm_from = max(self.done - WARM_UP_FRAMES, 0)
        self.warm_from -= self.warm_from % SEARCH_CYCLE_FRAMES
        self._written: deque[list[dict[str, Any]]] = deque(maxlen=self.done - self.warm_from)
        self._events, highest = EventLog(), 0
        with files[0].open("rb") as file:
            for line in file:
                body = json.loads(line)
                self._written.append(body["hands"])
                self._events.add(
                    list(map(Event.from_body, body.get("events", ()))), body["frame"], body["time"]
                )
                highest = max([highest, *(hand["id"] for hand in self._written[-1])])
        self._ids: dict[int, int] = {}  # the tracker's, to the file's
        self._unused_ids = count(highest + 1)

    def take(self, result: Result, position: int) -> Result | None:
        """Return the result with the file's ids, unless the file has it. Positions start at 1."""
        if not self.done:
            return result
        if position <= self.done:
            for written in self._written.popleft():
                alike = [hand for hand in result.hands if hand.side == written["side"]]
                if alike:
                    distances = [math.dist(hand.centre, written["centre"]) for hand in alike]
                    self._ids[alike[distances.index(min(distances))].id] = written["id"]
            return None
        for hand in sorted(result.hands, key=lambda hand: hand.id):
            if hand.id not in self._ids:
                self._ids[hand.id] = next(self._unused_ids)
            hand.id = self._ids[hand.id]
        events = [replace(each, id=self._ids.get(each.id or 0)) for each in result.events]
        return replace(result, events=self._events.add(events, result.frame, result.time))


def _whole_lines(path: Path) -> int:
    path.touch()
    whole = 0
    with path.open("rb") as file:
        for line in file:
            if not line.endswith(b"\n") or b"\0" in line:  # a power cut leaves zeros
                break
            whole += 1
    return whole


def _keep_lines(path: Path, kept: int) -> None:
    with path.open("r+b") as file:
        file.truncate(sum(map(len, islice(file, kept))))
