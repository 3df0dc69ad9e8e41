"""Work spread over all cores, with progress."""

from collections.abc import Callable, Sequence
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
) -> list[Outcome]:
    """On threads, so `work` should release the GIL. Outcomes keep the order of `items`."""
    parallel = Parallel(n_jobs=-1, prefer="threads", return_as="generator")
    outcomes = []
    for outcome in parallel(delayed(work)(item) for item in items):
        outcomes.append(outcome)
        progress(stage, len(outcomes), len(items))
    return outcomes
