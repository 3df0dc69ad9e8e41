from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from handwire.cli import options, terminal
from handwire.cli.process import run_jobs
from handwire.errors import require

RESULT_SUFFIXES = (".jsonl", ".mcap")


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
    from handwire.report.page import page
    from handwire.report.timeline import Timeline
    from handwire.sources.address import locate

    folder.check_folder(out, inputs)
    every = list(dict.fromkeys(each for given in inputs for each in _expanded(given)))
    results = [
        each for each in every if Path(locate(each).target).suffix.lower() in RESULT_SUFFIXES
    ]
    chapters = [Chapter(Path(each).name, ResultsFile.named(each), None) for each in results]
    # Hand use is that of whoever wears the camera.
    footage = [each for each in every if each not in results]
    if jobs := plan(footage, {"view": "worn"} | flags, out / "results", ()):
        require(run_jobs(jobs), "no report was written, as it would leave out what failed")
    for job in jobs:
        video = Path(job.settings.source)
        name = job.name + video.suffix * video.is_file()
        chapters.append(
            Chapter(name, ResultsFile(job.file("lines")), video if video.is_file() else None)
        )
    with terminal.progress_bars() as progress:
        timeline = Timeline(chapters, progress)
    contents = page(timeline, thumbnails), tables.use_csv(timeline), tables.stretches_csv(timeline)
    folder.write_folder(out, dict(zip(folder.NAMES, contents, strict=True)))
    print(f"{out / folder.NAMES[0]}: {len(chapters)} file(s), {timeline.total.recorded_s:.0f} s")


def _expanded(given: str) -> list[str]:
    """A folder stands for its results, and for the footage that has none beside it."""
    from handwire.sources.folders import sources_in

    lines = sorted(Path(given).glob("[!.]*.jsonl")) if Path(given).is_dir() else []
    done = {each.stem for each in lines}
    rest = [each for each in sources_in(given, Path(given)) if Path(each).stem not in done]
    return [*map(str, lines), *(each for each in rest if not lines or each != given)]
