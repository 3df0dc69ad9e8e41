"""Turns a command's sources into jobs, each with a name of its own in the output folder."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from handwire.batch import ledger
from handwire.batch.job import PARTIAL, STATE_FOLDER, SUFFIXES, Job, origin_of
from handwire.settings import StreamSettings
from handwire.sources.address import locate
from handwire.sources.folders import sources_in


def plan(
    sources: Sequence[str], flags: dict[str, Any], out: Path, outputs: Sequence[str]
) -> list[Job]:
    """Return a job for each source, under its earlier name or else one that no other has."""
    ledgers = sorted((out / STATE_FOLDER).glob(f"*{ledger.SUFFIX}"))
    name_of = {ledger.Ledger.read(path).origin: path.stem for path in ledgers}
    taken = {path.stem.casefold() for path in ledgers}
    candidates: dict[str, Iterator[str]] = {}
    jobs = []
    for source in (each for given in sources for each in sources_in(given, out)):
        if not (name := name_of.pop(origin_of(source), None)):
            # A name such as ".." would lead out of the folder.
            stem = locate(source).name.encode(errors="replace").decode().lstrip(".") or "source"
            names = candidates.setdefault(stem, _numbered(stem))
            name = next(each for each in names if each.casefold() not in taken)
            taken.add(name.casefold())
        jobs.append(Job(name, StreamSettings(source=source, **flags), out, ("lines", *outputs)))
    at_risk = _inputs_by_name(jobs, out)
    return [replace(job, inputs=tuple(at_risk[job.name])) for job in jobs]


def _numbered(stem: str) -> Iterator[str]:
    yield stem
    yield from (f"{stem}-{number}" for number in count(2))


def _inputs_by_name(jobs: Sequence[Job], out: Path) -> dict[str, set[Path]]:
    """Return what the command reads inside `out`, under each name whose outputs could hit it."""
    found, out = defaultdict(set), out.resolve()
    for job in jobs:
        for given in (Path(locate(job.settings.source).target), *job.settings.model):
            if out in (path := given.resolve()).parents:
                entry = path.relative_to(out).parts[0].removesuffix(PARTIAL)
                for suffix in SUFFIXES.values():
                    found[entry.removesuffix(suffix)].add(path)
    return found
