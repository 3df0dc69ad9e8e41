"""sd_notify(3). Outside systemd it does nothing."""

import math
import os
import socket
import time
from contextlib import suppress


class Notifier:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        is_ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        microseconds = os.environ.get("WATCHDOG_USEC", "") if is_ours else ""
        self._watchdog_s = int(microseconds) / 1e6 if microseconds.isdecimal() else math.inf
        self._fed_s = time.monotonic()

    def say(self, *lines: str) -> None:
        if self._address:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, suppress(OSError):
                manager.sendto("\n".join(lines).encode(), socket.MSG_DONTWAIT, self._address)

    def feed_watchdog(self, longest_wait_s: float) -> None:
        """Tell systemd that all is well, unless some thread is stuck."""
        now_s = time.monotonic()
        if longest_wait_s < self._watchdog_s / 2 and now_s - self._fed_s >= self._watchdog_s / 4:
            self._fed_s = now_s
            self.say("WATCHDOG=1")
