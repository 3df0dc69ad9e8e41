"""A worker process that may crash alone, and that goes when its parent does, even by `kill -9`.

A `ProcessPoolExecutor` would outlive a killed parent, and warn of leaked semaphores after Ctrl-C.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from handwire.errors import HandwireError


class SpawnedWorker:
    def __init__(self) -> None:
        self._pipe, far_end = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("spawn").Process(target=_work, args=(far_end,))
        with far_end:
            self._process.start()

    def call[Value](self, function: Callable[..., Value], *arguments: Any) -> Value:
        try:
            self._pipe.send((function, arguments))
            answer: Value | Exception = self._pipe.recv()
        except (EOFError, OSError) as error:
            self.close()
            raise HandwireError("its worker crashed") from error
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        self._pipe.close()
        self._process.join()


def _work(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_follow_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            function, arguments = pipe.recv()
            try:
                answer = function(*arguments)
            except Exception as error:
                answer = error
            pipe.send(answer)
    os._exit(0)  # its parent is waiting, and nothing is left to save


def _follow_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
