import logging
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from handwire.cli import options, terminal
from handwire.exports import FORMATS, check_installed

if TYPE_CHECKING:
    from handwire.batch.job import Job

log = logging.getLogger(__name__)

SUMMARIES = {"masks": "a PNG mask for each frame", "overlay": "a video to look at"}
SUMMARIES |= {name: each.summary for name, each in FORMATS.items()}
OUTPUTS = {
    name: Annotated[bool | None, Option(f"--{name}", help=f"Also write {summary}.")]
    for name, summary in SUMMARIES.items()
}


@options.takes(OUTPUTS, options.STREAM)
def process(
    sources: Annotated[
        list[str],
        Argument(metavar="SOURCE...", help="Videos, images, recordings, or folders of them."),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="Gets a .jsonl file for each source.")],
    jobs: Annotated[
        int | None, Option(min=1, metavar="N", help="Sources at a time. Default: one a core.")
    ] = None,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    **flags: Any,
) -> None:
    """Write the hands in every frame to files. Run it again to resume."""
    from handwire.batch.plan import plan

    outputs = [name for name in OUTPUTS if flags.pop(name, None)]
    for name in FORMATS.keys() & outputs:
        check_installed(name)
    raise Exit(not run_jobs(plan(sources, flags, out, outputs), jobs, cluster))


def run_jobs(work: "list[Job]", jobs: int | None = None, cluster: str | None = None) -> bool:
    """Do the jobs and say how each went. Return whether all succeeded."""
    from handwire.batch import run

    outcomes = run.on_cluster(work, cluster) if cluster else run.on_this_machine(work, jobs)
    errors, notes, stop = set(), set[str](), threading.Event()
    with terminal.progress_bars() as progress:
        watcher = threading.Thread(target=run.watch_progress, args=(work[0], progress, stop))
        watcher.start()
        try:
            for done, outcome in enumerate(outcomes, start=1):
                for note in outcome.notes:
                    if note not in notes:
                        notes.add(note)
                        log.info("%s", note)
                if not outcome.error:
                    reused = f", {outcome.reused} from an earlier run" * bool(outcome.reused)
                    print(
                        f"{outcome.job.file('lines')}: {outcome.frames} frames{reused}", flush=True
                    )
                elif outcome.error not in errors:  # a bad option fails every source alike
                    errors.add(outcome.error)
                    log.error("%s", outcome.error)
                if outcome.frames:
                    progress(outcome.job.name, outcome.frames, outcome.frames)
                if len(work) > 1:
                    progress("all sources", done, len(work))
        finally:
            stop.set()
    return not errors
