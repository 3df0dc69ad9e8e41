"""Writes that leave either the whole new file or the old one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from handwire.errors import about, require


def check_writable(path: Path) -> None:
    """Fail before the long work, not after it."""
    with about(path):
        require(not path.is_dir(), "is a folder; give a file name")
        path.parent.mkdir(parents=True, exist_ok=True)
        require(os.access(path.parent, os.W_OK), "its folder is not writable")


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    check_writable(path)
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
