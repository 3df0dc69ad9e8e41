"""What a service's main loop asks of the threads that make its messages."""

import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from handwire.service.config import ServiceSettings
from handwire.service.publisher import Publisher


@dataclass(frozen=True)
class Shared:
    """What all the threads of one service use. `start` is set when playback begins."""

    settings: ServiceSettings
    publisher: Publisher
    start: threading.Event = field(default_factory=threading.Event)


class Producer(Protocol):
    """The threads that make a service's messages: live streams, or a replay."""

    publishes_frames: bool

    def is_ready(self) -> bool:
        """Tell whether it can begin. If it never will, raise the cause."""

    def begin(self) -> None: ...

    def is_done(self) -> bool: ...

    def errors(self) -> list[Exception]: ...

    def longest_wait(self) -> tuple[float, str]:
        """Return how long its slowest unfinished call has taken so far, and which call that is."""

    def reports(self) -> dict[str, dict[str, Any]]: ...

    def swap_model(self, path: Path, stream: str | None) -> None: ...

    def restore_model(self, kind: str | None, stream: str | None) -> None: ...

    def reload(self) -> None: ...

    def stop(self, timeout_s: float) -> None: ...
