import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handwire import Frame, Tracker
from handwire.service.ring import SLOTS, Ring
from handwire_kernels.cuda.device import _is_pinned


def numbered(index, size=4):
    return Frame(np.full((size, size, 3), index % 256, np.uint8), index=index)


@given(st.lists(st.integers(1, 9), max_size=20))
def test_the_worker_gets_the_newest_and_the_rest_are_counted(bursts):
    ring, written, held = Ring(), 0, None
    for burst in bursts:
        for _ in range(burst):
            ring.put(numbered(written), keep=False)
            written += 1
        assert held is None or (held.color == held.index).all()
        held = ring.take()
        assert held.index == written - 1
    assert ring.dropped == written - len(bursts)


@pytest.mark.parametrize("keep_all", [False, True])
def test_no_frame_tears_between_threads(keep_all):
    ring, count = Ring(), 1500

    def write():
        for index in range(count):
            ring.put(numbered(index, 300), keep=keep_all)
        ring.close()

    threading.Thread(target=write).start()
    seen, slots = [], set()
    while frame := ring.take():
        assert (frame.color == frame.index % 256).all()
        seen.append(frame.index)
        slots.add(frame.color.ctypes.data)
    assert seen == sorted(set(seen))
    assert seen[-1] == count - 1
    assert len(seen) + ring.dropped == count
    assert not (keep_all and ring.dropped)
    assert len(slots) <= 2 * SLOTS  # each moves once, to the reader's memory


def test_a_slot_that_has_been_read_moves_to_the_readers_memory():
    ring, made = Ring(), []

    def allocate(shape, dtype):
        made.append(np.empty(shape, dtype))
        return made[-1]

    for size in (4, 6):
        made.clear()
        for index in range(20):
            ring.put(numbered(index, size), keep=False)
            frame = ring.take(allocate)
            assert (frame.color == index).all()
            assert index < SLOTS or any(frame.color is each for each in made)
        assert len(made) <= SLOTS


@pytest.mark.cuda
def test_slots_are_pinned_for_a_card_and_outlast_its_failure(stand_in, monkeypatch):
    ring, camera = Ring(), (100, 100, 8, 8)

    def next_frame(side):
        ring.put(Frame(None, np.full((side, side), 500, np.uint16), camera), keep=False)
        return ring.take(tracker.frame_memory)

    with Tracker() as tracker:
        assert [_is_pinned(next_frame(16).depth_mm) for _ in range(2 * SLOTS)][-1]
        monkeypatch.setenv("CUDA_ON_CPU_FAULT", "mark_seeds:1")
        for side in (16, 16, 20, 20, 20):
            tracker.process(next_frame(side))
        assert tracker.backend_name == "cpu"
