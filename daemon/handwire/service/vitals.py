"""What a stream measures of itself."""

import time
from collections import deque
from collections.abc import Iterator

RECENT_FRAMES = 600
RATE_WINDOW_S = 2.0
PERCENTILES = (50, 90, 99)


class Busy:
    """Enter it around a call that may never return. Any thread may ask how long that has taken."""

    def __init__(self) -> None:
        self._since_s: float | None = None

    def __enter__(self) -> None:
        self._since_s = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self._since_s = None

    def duration_s(self) -> float:
        since_s = self._since_s
        return 0.0 if since_s is None else time.monotonic() - since_s

    def around_each[Item](self, items: Iterator[Item]) -> Iterator[Item]:
        while True:
            with self:
                try:
                    item = next(items)
                except StopIteration:
                    return
            yield item


class Rate:
    def __init__(self) -> None:
        self.count = 0
        self._times_s: deque[float] = deque(maxlen=RECENT_FRAMES)

    def tick(self) -> None:
        self.count += 1
        self._times_s.append(time.monotonic())

    def per_s(self) -> float:
        earliest_s = time.monotonic() - RATE_WINDOW_S
        recent = [each for each in self._times_s.copy() if each > earliest_s]
        span_s = recent[-1] - recent[0] if recent else 0
        return round((len(recent) - 1) / span_s, 1) if span_s else 0.0


class Latencies:
    def __init__(self) -> None:
        self._recent_s: deque[float] = deque(maxlen=RECENT_FRAMES)

    def add(self, latency_s: float) -> None:
        self._recent_s.append(latency_s)

    def percentiles_ms(self) -> dict[str, float] | None:
        if not (ranked := sorted(self._recent_s.copy())):
            return None
        return {f"p{p}": round(1000 * ranked[len(ranked) * p // 100], 2) for p in PERCENTILES}
