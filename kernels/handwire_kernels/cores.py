import os


def cores() -> int:
    """Return how many cores this process may use. Only Linux can hold it to some of them."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
