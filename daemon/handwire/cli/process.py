import logging
import threading
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from handwire.cli import options, terminal

log = logging.getLogger(__name__)


@options.takes(options.STREAM)
def process(
    sources: Annotated[
        list[str], Argument(metavar="SOURCE...", help="Videos, folders of images, recordings.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="Gets a .jsonl file for each source.")],
    masks: Annotated[bool, Option("--masks", help="Also write a PNG mask a frame.")] = False,
    csv: Annotated[bool, Option("--csv", help="Also write a table, a row a hand.")] = False,
    coco: Annotated[bool, Option("--coco", help="Also write COCO run-length masks.")] = False,
    overlay: Annotated[bool, Option("--overlay", help="Also write a video to look at.")] = False,
    jobs: Annotated[
        int | None, Option(min=1, metavar="N", help="Sources at a time. Default: one a core.")
    ] = None,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    **flags: Any,
) -> None:
    """Write the hands in every frame to files. Run it again to resume."""
    from handwire.batch import run
    from handwire.batch.job import Job
    from handwire.settings import StreamSettings
    from handwire.sources.address import unique_names

    asked = {"masks": masks, "csv": csv, "coco": coco, "overlay": overlay}
    outputs = tuple(filter(asked.get, asked))
    work = [
        Job(name, StreamSettings(source=source, **flags), out, outputs)
        for name, source in unique_names(sources).items()
    ]
    outcomes = run.on_cluster(work, cluster) if cluster else run.on_this_machine(work, jobs)
    errors, notes, stop = set(), {""}, threading.Event()
    with terminal.progress_bars() as progress:
        watcher = threading.Thread(target=run.watch_progress, args=(work[0], progress, stop))
        watcher.start()
        try:
            for done, outcome in enumerate(outcomes, start=1):
                if outcome.backend_note not in notes:
                    notes.add(outcome.backend_note)
                    log.info("%s", outcome.backend_note)
                if not outcome.error:
                    reused = f", {outcome.reused} from an earlier run" * bool(outcome.reused)
                    print(
                        f"{outcome.job.file('.jsonl')}: {outcome.frames} frames{reused}", flush=True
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
    raise Exit(bool(errors))
