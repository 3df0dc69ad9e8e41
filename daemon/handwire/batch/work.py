"""Does one job, on this machine or a cluster's."""

import fcntl
import json
import math
import os
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from typing import IO

from handwire.batch import exports
from handwire.batch.job import SUFFIXES, Job, Outcome
from handwire.batch.resume import Resumption
from handwire.errors import HandwireError, about, one_line, require
from handwire.frame import Frame
from handwire.parallel import ahead, cores
from handwire.settings import StreamSettings
from handwire.sources.address import locate
from handwire.sources.base import FileSource
from handwire.tracker import Tracker

REPORT_S = 0.25
BATCH_FRAMES, BATCH_PIXELS = 8, 1 << 24


class Workshop:
    """Keeps its tracker from job to job. It belongs to one thread."""

    def __init__(self, *, has_spare_cores: bool) -> None:
        self._has_spare_cores = has_spare_cores
        self._tracker: Tracker | None = None

    def do(self, job: Job) -> Outcome:
        try:
            return self._do(job)
        except Exception as error:  # no file may cost the others their turn
            self.close()
            is_ours = isinstance(error, HandwireError | OSError)
            label = locate(job.settings.source).label
            return Outcome(job, error=one_line(error if is_ours else f"{label}: {error!r}"))

    def close(self) -> None:
        if self._tracker:
            self._tracker.close()
        self._tracker = None

    def _do(self, job: Job) -> Outcome:
        source = _open_file(job.settings)
        tracker = self._tracker = self._tracker or job.settings.tracker()
        fingerprint = job.fingerprint()
        with _manifest(job) as (manifest, noted):
            is_same = noted[:1] == [fingerprint]
            if is_same and len(noted) == 3 and _is_all_there(job, *map(int, noted[1:])):
                return Outcome(job, int(noted[1]), int(noted[1]))
            tracker.prepare(source.sample)
            if not is_same:
                _clear(job, is_ours=bool(noted))
            _rewrite(manifest, fingerprint)
            resumption = Resumption(job)
            is_batched = self._has_spare_cores or tracker.backend_name == "cuda"
            with closing(_batches(source, resumption.warm_from, is_batched)) as batches:
                frames = _track(job, batches, source.frame_count, tracker, resumption)
            _finish(job)
            _rewrite(manifest, fingerprint, str(frames), str(job.file(".jsonl").stat().st_size))
        return Outcome(job, frames, resumption.done, tracker.backend_note)


def _open_file(settings: StreamSettings) -> FileSource:
    source = settings.open()
    if not isinstance(source, FileSource):
        raise HandwireError(
            f"{source.address.label} is not a file that can be read to its end; "
            "for a live source use `serve` and `record`"
        )
    return source


@contextmanager
def _manifest(job: Job) -> Iterator[tuple[IO[str], list[str]]]:
    """Holds the fingerprint of the files in `out`, and once whole, their frames and bytes."""
    path, source = job.state_file(".job"), locate(job.settings.source).target
    with about(job.out):
        require(
            "masks" not in job.outputs or os.path.realpath(source) != str(job.file("").resolve()),
            f"the masks would be written among the images of {source}; choose another folder",
        )
        path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+") as manifest:
        try:
            fcntl.flock(manifest, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise HandwireError(f"{job.file('.jsonl')}: another run is writing it") from error
        manifest.seek(0)
        try:
            yield manifest, manifest.read().split()
        finally:
            job.state_file(".progress").unlink(missing_ok=True)


def _rewrite(manifest: IO[str], *words: str) -> None:
    manifest.truncate(0)
    print(*words, file=manifest, flush=True)


def _is_all_there(job: Job, frames: int, line_bytes: int) -> bool:
    suffixes = [".jsonl", *(SUFFIXES[output] for output in job.outputs if output in SUFFIXES)]
    has_masks = "masks" not in job.outputs or len(exports.mask_files(job)) >= frames
    has_files = all(job.file(suffix).is_file() for suffix in suffixes)
    return has_masks and has_files and job.file(".jsonl").stat().st_size == line_bytes


def _clear(job: Job, is_ours: bool) -> None:
    """Masks of a longer source would outlast this run, and pass for its own."""
    stale = exports.mask_files(job) if is_ours and "masks" in job.outputs else []
    for path in (job.file(".jsonl.partial"), job.state_file(".coco"), *stale):
        path.unlink(missing_ok=True)


def _track(
    job: Job,
    batches: Iterator[list[Frame]],
    total: int | None,
    tracker: Tracker,
    resumption: Resumption,
) -> int:
    done, reported_s = resumption.warm_from, 0.0
    with ExitStack() as cleanup:
        writers = exports.open_writers(job, tracker, cleanup)
        lines = cleanup.enter_context(job.file(".jsonl.partial").open("a", encoding="utf-8"))
        for batch in batches:
            for frame, result in zip(batch, tracker.process_batch(batch), strict=True):
                done += 1
                if resumption.is_new(result, done):
                    for write in writers:
                        write(frame, result)
                    # Last, so that a frame with a line has all its other files.
                    lines.write(json.dumps(result.to_dict(), separators=(",", ":")) + "\n")
            if time.monotonic() - reported_s > REPORT_S:
                reported_s = time.monotonic()
                lines.flush()
                job.state_file(".progress").write_text(f"{done} {total or 0}")
    return done


def _batches(
    source: FileSource, start: int, is_batched: bool
) -> Generator[list[Frame], None, None]:
    with closing(source.frames()) as frames:
        batches = _grouped(islice(frames, start, None), BATCH_FRAMES if is_batched else 1)
        yield from ahead(batches, 2) if cores() > 1 else batches


def _grouped(frames: Iterator[Frame], most: int) -> Iterator[list[Frame]]:
    batch: list[Frame] = []
    try:
        for frame in frames:
            batch.append(frame)
            if len(batch) >= min(most, BATCH_PIXELS // math.prod(frame.size)):
                yield batch
                batch = []
    except HandwireError:
        yield batch  # the frames before the damage
        raise
    yield batch


def _finish(job: Job) -> None:
    if "csv" in job.outputs:
        exports.write_csv(job)
    if "coco" in job.outputs:
        exports.write_coco(job)
    job.file(".jsonl.partial").replace(job.file(".jsonl"))
    job.state_file(".coco").unlink(missing_ok=True)
