"""Takes up a job where an interruption left it."""

import json
from collections import deque
from itertools import count, islice
from pathlib import Path

from handwire.batch import exports
from handwire.batch.job import Job
from handwire.result import Result

# Frames that are tracked again and not written. Smoothing and sides forget within a hundred.
WARM_UP_FRAMES = 200


class Resumption:
    """Cuts the partial files back to the frames that all of them hold."""

    def __init__(self, job: Job) -> None:
        lines = job.file(".jsonl.partial")
        files = [lines] + [job.state_file(".coco")] * ("coco" in job.outputs)
        self.done = min(map(_whole_lines, files))
        has_masks = "masks" not in job.outputs or len(exports.mask_files(job)) >= self.done
        if "overlay" in job.outputs or not has_masks:  # a video cannot be added to
            self.done = 0
        for path in files:
            _keep_lines(path, self.done)
        self.warm_from = max(self.done - WARM_UP_FRAMES, 0)
        self._written: deque[dict[str, int]] = deque(maxlen=WARM_UP_FRAMES)  # ids by side
        highest = 0
        with lines.open("rb") as file:
            for line in file:
                self._written.append(
                    {hand["side"]: hand["id"] for hand in json.loads(line)["hands"]}
                )
                highest = max(highest, *self._written[-1].values(), 0)
        self._ids: dict[int, int] = {}  # the tracker's, to the file's
        self._unused_ids = count(highest + 1)

    def is_new(self, result: Result, position: int) -> bool:
        """Gives its hands the ids that the file knows them by. The first `position` is 1."""
        if position <= self.done:
            written = self._written.popleft()
            self._ids |= {
                hand.id: written[hand.side] for hand in result.hands if hand.side in written
            }
            return False
        for hand in sorted(result.hands, key=lambda hand: hand.id) if self.done else ():
            if hand.id not in self._ids:
                self._ids[hand.id] = next(self._unused_ids)
            hand.id = self._ids[hand.id]
        return True


def _whole_lines(path: Path) -> int:
    path.touch()
    whole = 0
    with path.open("rb") as file:
        for line in file:
            if not line.endswith(b"}\n") or b"\0" in line:  # a power cut leaves zeros
                break
            whole += 1
    return whole


def _keep_lines(path: Path, kept: int) -> None:
    with path.open("r+b") as file:
        file.truncate(sum(map(len, islice(file, kept))))
