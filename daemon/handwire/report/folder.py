"""Writes a report's files, replacing only those that an earlier report left."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from handwire.batch.job import STATE_FOLDER, digest_of
from handwire.support.files import atomic_write, check_replaceable

NAMES = ("report.html", "use.csv", "check.csv")


def _notes(out: Path) -> Path:
    return out / STATE_FOLDER / "report.digests"


def check_folder(out: Path, inputs: Iterable[str]) -> None:
    known, inputs = _notes(out).read_text().split() if _notes(out).exists() else [], list(inputs)
    for name in NAMES:
        check_replaceable(out / name, lambda path: digest_of(path) in known, inputs)


def write_folder(out: Path, contents: Mapping[str, bytes]) -> None:
    check_folder(out, ())
    earlier = [digest_of(out / name) for name in NAMES if (out / name).exists()]
    digests = [*earlier, *(hashlib.sha256(each).hexdigest() for each in contents.values())]
    for path, data in [
        (_notes(out), "\n".join(digests).encode()),
        *((out / n, d) for n, d in contents.items()),
    ]:
        with atomic_write(path) as file:
            file.write(data)
