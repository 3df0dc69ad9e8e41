"""Writes files so that nothing is lost: a command replaces only what handwire made, and whole."""

import io
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from handwire.errors import about, require


def check_writable(path: Path) -> None:
    """Fail before the long work, not after it."""
    with about(path):
        require(not path.is_dir(), "is a folder; give a file name")
        path.parent.mkdir(parents=True, exist_ok=True)
        require(os.access(path.parent, os.W_OK), "its folder is not writable")


def check_replaceable(
    path: Path, is_ours: Callable[[Path], bool], inputs: Iterable[str | Path | None] = ()
) -> None:
    """Refuse to write `path` if the command reads it, or if it holds what `is_ours` disowns."""
    check_writable(path)
    if not os.path.lexists(path):
        return
    with about(path):
        require(path.is_file(), "is not a regular file; choose another name")
        require(
            not any(each and Path(each).exists() and path.samefile(each) for each in inputs),
            "this command reads it, so it cannot also write it; choose another name",
        )
        require(
            not path.stat().st_size or is_ours(path),
            "this command did not write it, or it has been changed since; move it away, "
            "or choose another name",
        )


class _NamedFile(io.FileIO):
    """The system's errors, such as a full disk, name no file."""

    shown_as: Path

    def write(self, data: Any) -> int:
        with about(self.shown_as):
            return super().write(data)


def open_for_writing(path: Path, mode: str, shown_as: Path | None = None) -> BinaryIO:
    """Return a binary file whose errors name it, or name the file that it will become."""
    with about(shown_as or path):
        file = _NamedFile(path, mode)
    file.shown_as = shown_as or path
    return io.BufferedWriter(file)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Leave either the whole new file or the old one."""
    check_writable(path)
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with open_for_writing(partial, "x", path) as file:
            yield file
            file.flush()
            with about(path):
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
