"""Errors that users see."""

from collections.abc import Iterator
from contextlib import contextmanager


class HandwireError(Exception):
    """Bad input or an unusable set-up. The message is one line that names the cause."""


class MissingIntrinsicsError(HandwireError):
    pass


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
