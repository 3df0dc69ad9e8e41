"""Work spread over all cores, with progress."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from joblib import Parallel, delayed

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Progress = Callable[[str, int, int], None]  # stage, done, total


def no_progress(stage: str, done: int, total: int) -> None:
    pass


def on_all_cores(
    work: Callable[[Item], Outcome],
    items: Sequence[Item],
    stage: str = "",
    progress: Progress = no_progress,
    *,
    processes: bool = False,
) -> Iterator[Outcome]:
    """Outcomes in the order of `items`. Work that holds the GIL needs `processes`."""
    prefer = "processes" if processes and len(items) > 1 else "threads"
    parallel = Parallel(n_jobs=-1, prefer=prefer, return_as="generator")
    for done, outcome in enumerate(parallel(delayed(work)(item) for item in items), start=1):
        progress(stage, done, len(items))
        yield outcome
