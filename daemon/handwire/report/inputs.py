"""Sorts what `report` is given into results and footage, each taken once."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from handwire.batch.job import PARTIAL, SUFFIXES, origin_of
from handwire.errors import HandwireError, require
from handwire.sources.address import locate
from handwire.sources.folders import FOOTAGE_SUFFIXES, sources_in

LINES = SUFFIXES["lines"]
RESULT_SUFFIXES = (LINES, ".mcap")


def results_and_footage(inputs: Sequence[str]) -> tuple[list[str], list[str]]:
    """A file that is named twice, by two paths or by its folder too, would be counted twice."""
    every = {origin_of(each): each for given in inputs for each in _expanded(given)}.values()
    results = [each for each in every if _suffix(each) in RESULT_SUFFIXES]
    return results, [each for each in every if _suffix(each) not in RESULT_SUFFIXES]


def _suffix(source: str) -> str:
    return Path(locate(source).target).suffix.lower()


def _expanded(given: str) -> Iterator[str]:
    """Replace a folder by its results, and by the footage that has none beside it."""
    if not (folder := Path(given)).is_dir():
        yield given
        return
    _check_depth(folder)
    lines = sorted(folder.glob(f"[!.]*{LINES}"))
    yield from map(str, lines)
    done = {each.stem for each in lines}
    exports = {name + suffix for name in done for suffix in SUFFIXES.values()}
    sources = sources_in(given, folder)
    for path in folder.glob(f"*{LINES}{PARTIAL}"):
        name = path.name.removesuffix(LINES + PARTIAL)
        is_covered = name in done or any(Path(each).stem == name for each in sources)
        require(is_covered, f"{path} is unfinished: run `handwire process` again to finish it")
    for source in sources:
        is_done = source == given or Path(source).stem in done or Path(source).name in exports
        if not (lines and is_done):
            yield source


def _check_depth(folder: Path) -> None:
    """Subfolders are not searched: one may hold videos, and another the same videos' results."""
    if any(each.is_file() for each in folder.glob("[!.]*")):
        return
    for path in folder.rglob("[!.]*"):
        if path.suffix.lower() in {LINES, *FOOTAGE_SUFFIXES}:
            raise HandwireError(f"{folder} holds only folders: name each, such as {path.parent}")
