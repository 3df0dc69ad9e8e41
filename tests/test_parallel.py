import threading
import time

import pytest

from handwire import HandwireError
from handwire.support.parallel import on_all_cores


def test_outcomes_keep_their_order_and_progress_is_told():
    def work(item):
        time.sleep(0.01 * (item % 2 == 0))
        return item

    told = []
    assert list(on_all_cores(work, range(5), "a", lambda *news: told.append(news))) == [*range(5)]
    assert told == [("a", done, 5) for done in range(1, 6)]


def test_an_error_leaves_no_thread_at_work_and_starts_no_more():
    begun, ended = [], []

    def work(item):
        if not item:
            time.sleep(0.02)
            raise HandwireError("a bad mask")
        begun.append(item)
        time.sleep(0.2)
        ended.append(item)

    before = set(threading.enumerate())
    with pytest.raises(HandwireError, match="a bad mask"):
        list(on_all_cores(work, range(1000)))
    assert set(threading.enumerate()) <= before
    assert sorted(begun) == sorted(ended) and len(begun) < 500
