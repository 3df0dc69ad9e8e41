"""Unix time that never steps."""

import time

_UNIX_AT_ZERO_S = time.time() - time.monotonic()


def steady_unix_s(monotonic_s: float | None = None) -> float:
    """The system's clock is read once, at start-up. Setting it later changes nothing."""
    return _UNIX_AT_ZERO_S + (time.monotonic() if monotonic_s is None else monotonic_s)
