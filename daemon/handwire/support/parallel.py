"""Work spread over all cores, with progress."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from handwire_kernels.cores import cores as cores

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Progress = Callable[[str, int, int], None]  # stage, done, total


def no_progress(stage: str, done: int, total: int) -> None:
    pass


def ahead(items: Iterator[Item], depth: int) -> Generator[Item, None, None]:
    """Another thread makes the next few while the caller uses this one."""
    with ThreadPoolExecutor(1) as maker:
        coming = deque(maker.submit(next, items, None) for _ in range(depth))
        while (item := coming.popleft().result()) is not None:
            coming.append(maker.submit(next, items, None))
            yield item


def on_all_cores(
    work: Callable[[Item], Outcome],
    items: Sequence[Item],
    stage: str = "",
    progress: Progress = no_progress,
    *,
    processes: bool = False,
) -> Iterator[Outcome]:
    """Outcomes in the order of `items`. Work that holds the GIL needs `processes`."""
    from joblib import Parallel, delayed  # slow to import

    prefer = "processes" if processes and len(items) > 1 else "threads"
    parallel = Parallel(n_jobs=-1, prefer=prefer, return_as="generator")
    for done, outcome in enumerate(parallel(delayed(work)(item) for item in items), start=1):
        progress(stage, done, len(items))
        yield outcome
