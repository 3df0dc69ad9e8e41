"""Notes whose results a name in the output folder holds, and which files `process` wrote there.

It is how `process` resumes, and how it never replaces a user's file or another source's results.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from handwire.batch.job import SUFFIXES, Job, digest_of
from handwire.errors import HandwireError, about
from handwire.support.files import atomic_write, check_replaceable
from handwire.support.signed_png import is_signed

SUFFIX = ".job"


class Ledger(BaseModel):
    version: int = 1
    origin: str = ""  # where the source is
    footage: str = ""  # what was there
    fingerprint: str = ""  # of the last run, whether it ended or not
    frames: int = 0
    begun: list[str] = Field(default_factory=list)  # outputs whose partial files are ours
    finished: list[str] = Field(default_factory=list)  # outputs that match the fingerprint
    digests: dict[str, list[str]] = Field(default_factory=dict)  # of what each output was left as

    @classmethod
    def read(cls, path: Path) -> "Ledger":
        try:
            return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()
        except ValidationError:
            return cls(origin="unknown")  # so that its files are left alone

    def save(self, job: Job) -> None:
        with atomic_write(job.state_file(SUFFIX)) as file:
            file.write(self.model_dump_json().encode())

    def kept(self, job: Job) -> list[str]:
        """Return the outputs of earlier runs that are still there."""
        return [output for output in self.digests if job.file(output).exists()]

    def check_replaceable(self, job: Job, outputs: Iterable[str]) -> None:
        for output in outputs:
            if output == "masks":
                _check_masks(job)
                continue
            known = self.digests.get(output, [])
            check_replaceable(job.file(output), lambda path: digest_of(path) in known, job.inputs)  # noqa: B023
            check_replaceable(job.partial_file(output), lambda _: output in self.begun, job.inputs)  # noqa: B023


def _check_masks(job: Job) -> None:
    folder = job.file("masks")
    if folder.resolve() in [*job.inputs, *(each.parent for each in job.inputs)]:
        raise HandwireError(f"the masks would be written among the images of {folder}")
    if os.path.lexists(folder) and not folder.is_dir():
        raise HandwireError(f"{folder} is a file, so it cannot be the folder of masks")
    for path in job.mask_files():
        check_replaceable(path, is_signed)


@contextmanager
def locked(job: Job) -> Iterator[Ledger]:
    path = job.state_file(".lock")
    with about(job.out):
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path, blocking=False).acquire()
    except Timeout as error:
        raise HandwireError(f"{job.file('lines')}: another run is writing it") from error
    with lock:
        yield Ledger.read(job.state_file(SUFFIX))


def set_aside(job: Job, ledger: Ledger) -> Job:
    """Rename the results of footage that has given way to other footage, as on a memory card."""
    names = (replace(job, name=f"{job.name}.earlier-{number}") for number in count(1))
    aside = next(each for each in names if not any(map(os.path.lexists, map(each.file, SUFFIXES))))
    for output in ledger.kept(job):
        job.file(output).rename(aside.file(output))
    ledger.digests = {}
    return aside
