from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from handwire.cli import options, terminal
from handwire.cli.process import run_jobs
from handwire.errors import require


@options.takes(options.STREAM)
def report(
    inputs: Annotated[
        list[str],
        Argument(
            metavar="SOURCE_OR_RESULTS...", help="Videos, results, recordings, or folders of them."
        ),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="Gets report.html, use.csv and check.csv.")],
    thumbnails: Annotated[
        bool, Option("--thumbnails", help="Show a camera image of each stretch to check.")
    ] = False,
    **flags: Any,
) -> None:
    """Report left and right hand use over time. Run it again to resume."""
    from handwire.batch.plan import plan
    from handwire.exports.reading import ResultsFile
    from handwire.report import folder, tables
    from handwire.report.chapters import Chapter
    from handwire.report.inputs import results_and_footage
    from handwire.report.page import page
    from handwire.report.timeline import Timeline

    folder.check_folder(out, inputs)
    results, footage = results_and_footage(inputs)
    chapters = [Chapter(Path(each), ResultsFile.named(each)) for each in results]
    # Hand use is that of whoever wears the camera.
    if jobs := plan(footage, {"view": "worn"} | flags, out / "results", ()):
        require(run_jobs(jobs), "no report was written, as it would leave out what failed")
    for job in jobs:
        source = Path(job.settings.source)
        shown = source if source.exists() else Path(job.name)  # a URL may hold a password
        video = source if source.is_file() else None
        chapters.append(Chapter(shown, ResultsFile(job.file("lines")), video))
    with terminal.progress_bars() as progress:
        timeline = Timeline(chapters, progress)
    contents = page(timeline, thumbnails), tables.use_csv(timeline), tables.stretches_csv(timeline)
    folder.write_folder(out, dict(zip(folder.NAMES, contents, strict=True)))
    print(f"{out / folder.NAMES[0]}: {len(chapters)} file(s), {timeline.total.recorded_s:.0f} s")
