"""Spreads jobs over this machine's cores, or over a Dask cluster."""

import os
import queue
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from handwire.batch.job import STATE_FOLDER, Job, Outcome
from handwire.errors import HandwireError
from handwire.sources.address import locate
from handwire.support.parallel import Progress, cores
from handwire.support.spawned import SpawnedWorker

if TYPE_CHECKING:
    from handwire.batch.work import JobRunner

CONNECT_S = 10.0
POLL_S = 0.25


def on_this_machine(jobs: Sequence[Job], workers: int | None = None) -> Iterator[Outcome]:
    workers = min(workers or cores(), len(jobs))
    has_spare_cores = cores() >= 2 * workers
    if workers == 1:
        with closing(_runner(has_spare_cores)) as runner:
            yield from map(runner.do, jobs)
        return
    waiting: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
    outcomes: queue.SimpleQueue[Outcome] = queue.SimpleQueue()
    for job in [*jobs, *[None] * workers]:
        waiting.put(job)
    supervise = partial(_supervise, waiting, outcomes, has_spare_cores)
    threads = [
        threading.Thread(target=supervise, name="handwire", daemon=True) for _ in range(workers)
    ]
    for thread in threads:
        thread.start()
    for _ in jobs:
        yield outcomes.get()
    for thread in threads:
        thread.join()


def _supervise(
    waiting: "queue.SimpleQueue[Job | None]",
    outcomes: "queue.SimpleQueue[Outcome]",
    has_spare_cores: bool,
) -> None:
    worker = None
    while job := waiting.get():
        try:
            worker = worker or SpawnedWorker()
            outcomes.put(worker.call(_do_here, job, has_spare_cores))
        except Exception as error:  # a file that crashes a decoder takes no other with it
            outcomes.put(_failure(job, error))
            worker = None
    if worker:
        worker.close()


@cache
def _runner(has_spare_cores: bool) -> "JobRunner":
    from handwire.batch.work import JobRunner  # the parent has no use for Numba

    return JobRunner(has_spare_cores=has_spare_cores)


def _do_here(job: Job, has_spare_cores: bool) -> Outcome:
    return _runner(has_spare_cores).do(job)


def _failure(job: Job, error: Exception) -> Outcome:
    return Outcome(job, error=f"{locate(job.settings.source).label}: {error}")


def on_cluster(jobs: Sequence[Job], scheduler: str) -> Iterator[Outcome]:
    """Run the jobs on Dask workers, which must see every file at the same path as we do."""
    try:
        import distributed
    except ImportError as error:
        raise HandwireError("--cluster needs the extra: pip install '.[cluster]'") from error
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_S)
    except (OSError, ValueError) as error:
        raise HandwireError(f"no Dask scheduler answers at {scheduler}") from error
    with client:
        futures = client.map(_do_on_cluster, list(map(_absolute, jobs)), pure=False)
        by_future = dict(zip(futures, jobs, strict=True))
        for future in distributed.as_completed(futures):
            job = by_future[future]
            try:
                outcome = replace(future.result(), job=job)
            except Exception as error:  # Dask has already tried other workers
                outcome = _failure(job, error)
            if not outcome.error and not _has_appeared(job):
                outcome = Outcome(job, error=f"{job.out} is not the folder that the workers see")
            yield outcome


def _has_appeared(job: Job) -> bool:
    """Tell whether the results are there. Listing makes a network file system look again."""
    return job.out.is_dir() and job.file("lines") in job.out.iterdir()


def _absolute(job: Job) -> Job:
    source = job.settings.source
    paths = {
        "source": os.path.join(os.getcwd(), source) if locate(source).kind == "path" else source,  # noqa: PTH109, PTH118
        "poses": job.settings.poses and job.settings.poses.absolute(),
        "model": [path.absolute() for path in job.settings.model],
    }
    return replace(job, settings=job.settings.model_copy(update=paths), out=job.out.absolute())


def _do_on_cluster(job: Job) -> Outcome:
    from handwire.batch.work import JobRunner

    with closing(JobRunner(has_spare_cores=False)) as runner:  # a Dask worker has many threads
        return runner.do(job)


def watch_progress(job: Job, progress: Progress, stop: threading.Event) -> None:
    """Report the progress that workers, wherever they run, leave in the output folder."""
    while not stop.wait(POLL_S):
        for path in (job.out / STATE_FOLDER).glob("*.progress"):
            with suppress(OSError, ValueError):  # it is being written, or has just gone
                done, total = map(int, path.read_text().split())
                progress(path.stem, done, max(total, done + 1) if total else 0)
