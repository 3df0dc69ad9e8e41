"""Errors that users see."""

import re
from collections.abc import Iterator
from contextlib import contextmanager


class HandwireError(Exception):
    """Bad input or an unusable set-up. The message is one line that names the cause."""


class MissingIntrinsicsError(HandwireError):
    pass


class BackendFailedError(HandwireError):
    pass


def one_line(problem: object) -> str:
    """Fit to be shown. Of a URL only the host is left, as any other part may hold a password."""
    text = " ".join(str(problem).encode(errors="replace").decode().splitlines())
    return re.sub(r"(?i)\b(?!ipc|tcp)([a-z]+:/+)(?:\S*@)?([\w.:\[\]-]*)\S*", r"\1\2", text)


def require(holds: object, problem: str) -> None:
    if not holds:
        raise HandwireError(problem)


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Put the name of the file or source in front of any problem raised inside."""
    try:
        yield
    except HandwireError as error:
        raise type(error)(f"{subject}: {error}") from error
    except OSError as error:
        raise HandwireError(f"{subject}: {error.strerror or error}") from error
