"""Does one job, on this machine or a cluster's."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice

from handwire.batch.job import Job, Outcome, digest_of, origin_of
from handwire.batch.ledger import Ledger, locked, set_aside
from handwire.batch.outputs import Outputs
from handwire.cold_start import compile_on_spare_cores
from handwire.errors import HandwireError, one_line, require
from handwire.frame import Frame
from handwire.result import Result
from handwire.settings import StreamSettings
from handwire.sources.address import locate
from handwire.sources.base import FileSource
from handwire.support.parallel import ahead, cores
from handwire.tracker import Tracker

REPORT_S = 0.25
BATCH_FRAMES, BATCH_PIXELS = 8, 1 << 24


class JobRunner:
    """Keeps its tracker from job to job. It belongs to one thread."""

    def __init__(self, *, has_spare_cores: bool) -> None:
        self._has_spare_cores = has_spare_cores
        self._tracker: Tracker | None = None

    def do(self, job: Job) -> Outcome:
        try:
            source = _open_file(job.settings)
            with locked(job) as ledger:
                return self._do(job, source, ledger)
        except Exception as error:  # no file may cost the others their turn
            self.close()
            is_ours = isinstance(error, HandwireError | OSError)
            label = locate(job.settings.source).label
            return Outcome(job, error=one_line(error if is_ours else f"{label}: {error!r}"))

    def close(self) -> None:
        if self._tracker:
            self._tracker.close()
        self._tracker = None

    def _do(self, job: Job, source: FileSource, ledger: Ledger) -> Outcome:
        origin, footage, fingerprint = (
            origin_of(job.settings.source),
            job.footage(),
            job.fingerprint(),
        )
        require(
            ledger.origin in ("", origin), f"{job.file('lines')}: another run has just taken it"
        )
        is_same = ledger.fingerprint == fingerprint
        whole = [each for each in ledger.finished if is_same and _is_whole(job, each, ledger)]
        if set(job.outputs) <= set(whole):
            return Outcome(job, ledger.frames, ledger.frames)

        if self._has_spare_cores:
            compile_on_spare_cores(source.sample)
        tracker = self._tracker = self._tracker or job.settings.tracker()
        tracker.prepare(source.sample)
        notes = [tracker.backend_note]
        if ledger.footage != footage and ledger.kept(job):
            aside = set_aside(job, ledger).file("lines")
            notes.append(f"other footage was at this path before; its results are now {aside}")
        # What an earlier run wrote is written again, so that it cannot be stale.
        wanted = ["lines", *job.outputs, *ledger.kept(job)]
        outputs = [each for each in dict.fromkeys(wanted) if each == "lines" or each not in whole]
        ledger.check_replaceable(job, outputs)
        for abandoned in set(ledger.begun) - {*outputs, "masks"}:
            job.partial_file(abandoned).unlink(missing_ok=True)
        files = Outputs(job, source, outputs, may_resume=is_same)
        ledger.origin, ledger.footage, ledger.fingerprint = origin, footage, fingerprint
        ledger.begun, ledger.finished = outputs, whole
        ledger.digests |= {"masks": []} if "masks" in outputs else {}
        ledger.save(job)

        try:
            with files.opened():
                ledger.frames = self._track(job, source, tracker, files)
        finally:
            job.state_file(".progress").unlink(missing_ok=True)
        _put_in_place(job, ledger)
        return Outcome(job, ledger.frames, files.resumption.done, tuple(notes))

    def _track(self, job: Job, source: FileSource, tracker: Tracker, files: Outputs) -> int:
        done, reported_s = files.resumption.warm_from, 0.0
        is_batched = self._has_spare_cores or tracker.backend_name == "cuda"
        with closing(_batches(source, done, is_batched)) as batches:
            for frame, result in _results(tracker, batches):
                done += 1
                if renumbered := files.resumption.take(result, done):
                    files.add(frame, renumbered)
                if time.monotonic() - reported_s > REPORT_S:
                    reported_s = time.monotonic()
                    files.flush()
                    with suppress(OSError):  # only the progress bar reads it
                        job.state_file(".progress").write_text(f"{done} {source.frame_count or 0}")
        return done


def _open_file(settings: StreamSettings) -> FileSource:
    source = settings.open()
    if not isinstance(source, FileSource):
        raise HandwireError(
            f"{source.address.label} is not a file that can be read to its end; "
            "for a live source use `serve` and `record`"
        )
    return source


def _results(tracker: Tracker, batches: Iterator[list[Frame]]) -> Iterator[tuple[Frame, Result]]:
    """Yield each frame with its result. The last also holds the ends of all open events."""
    held: list[tuple[Frame, Result]] = []
    try:
        for batch in batches:
            held += zip(batch, tracker.process_batch(batch), strict=True)
            yield from held[:-1]
            held = held[-1:]
    except HandwireError:
        yield from held  # a later run may go on from here, so nothing ends
        raise
    for frame, result in held:
        yield frame, replace(result, events=[*result.events, *tracker.finish()])


def _is_whole(job: Job, output: str, ledger: Ledger) -> bool:
    if output == "masks":
        return len(job.mask_files()) >= ledger.frames
    path = job.file(output)
    return path.is_file() and digest_of(path) in ledger.digests.get(output, [])


def _put_in_place(job: Job, ledger: Ledger) -> None:
    """Rename the partial files. Meanwhile the ledger accepts both the old files and the new."""
    digests = {each: digest_of(job.partial_file(each)) for each in set(ledger.begun) - {"masks"}}
    ledger.check_replaceable(job, digests)  # the run may have taken hours
    for output, digest in digests.items():
        ledger.digests[output] = [*ledger.digests.get(output, [])[-1:], digest]
    ledger.save(job)
    for output in sorted(digests, key=lambda each: each == "lines"):  # the lines say "all done"
        job.partial_file(output).replace(job.file(output))
    ledger.finished, ledger.begun = sorted({*ledger.finished, *ledger.begun}), []
    ledger.save(job)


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
