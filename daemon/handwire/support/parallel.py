"""Work spread over all cores, with progress."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from handwire_kernels.cores import cores as cores

Progress = Callable[[str, int, int], None]  # stage, done, total


def no_progress(stage: str, done: int, total: int) -> None:
    pass


def ahead[Item](items: Iterator[Item], depth: int) -> Generator[Item, None, None]:
    """Yield the items, while another thread makes the next `depth` of them."""
    with ThreadPoolExecutor(1) as maker:
        coming = deque(maker.submit(next, items, None) for _ in range(depth))
        while (item := coming.popleft().result()) is not None:
            coming.append(maker.submit(next, items, None))
            yield item


def on_all_cores[Item, Outcome](
    work: Callable[[Item], Outcome],
    items: Sequence[Item],
    stage: str = "",
    progress: Progress = no_progress,
    *,
    processes: bool = False,
) -> Iterator[Outcome]:
    """Yield the outcomes in the order of `items`. Work that holds the GIL needs `processes`."""
    from joblib import Parallel, cpu_count, delayed  # slow to import

    if processes and len(items) > 1:
        parallel = Parallel(n_jobs=-1, prefer="processes", return_as="generator")
        outcomes = parallel(delayed(work)(item) for item in items)
    else:
        outcomes = _on_threads(work, items, cpu_count())
    with closing(outcomes):
        for done, outcome in enumerate(outcomes, start=1):
            progress(stage, done, len(items))
            yield outcome


def _on_threads[Item, Outcome](
    work: Callable[[Item], Outcome], items: Sequence[Item], threads: int
) -> Generator[Outcome, None, None]:
    """After an error, wait for the work that has begun, as joblib's threads would not.

    A thread that is left in native code can abort the interpreter's exit. Ctrl-C does not wait:
    the command line knows these threads by their name, and skips that clean-up.
    """
    pool, is_interrupted = ThreadPoolExecutor(threads, "handwire pool"), False
    try:
        yield from pool.map(work, items)
    except KeyboardInterrupt:
        is_interrupted = True
        raise
    finally:
        pool.shutdown(wait=not is_interrupted, cancel_futures=True)
