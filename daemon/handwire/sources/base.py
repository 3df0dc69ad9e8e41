"""What every source offers."""

from collections.abc import Generator
from typing import Protocol

from handwire.frame import Frame


class Source(Protocol):
    """Opening one checks it, so that a bad source fails before anything starts."""

    name: str
    sample: Frame  # its first frame
    frame_count: int | None  # for progress only: a container's count can be off

    def frames(self) -> Generator[Frame, None, None]:
        """From the start, as fast as they are asked for."""
