"""A service's streams, and changes to them while they run."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from handwire.errors import about, require
from handwire.models.store import load_model
from handwire.service.config import Configuration, ServiceSettings
from handwire.service.producer import Shared
from handwire.service.stream import Stream
from handwire.service.worker import Recipe
from handwire.settings import StreamSettings

log = logging.getLogger(__name__)

RELEASE_S = 8.0  # for a stopped stream to let go of its camera


class Streams:
    """One thread at a time changes it; the main loop may read it meanwhile."""

    def __init__(
        self,
        shared: Shared,
        settings: Mapping[str, StreamSettings],
        read_settings: Callable[[], Configuration],
    ) -> None:
        self._shared, self._read_settings = shared, read_settings
        self.publishes_frames = shared.settings.publish_frames
        self._streams = {name: Stream(name, each, shared) for name, each in settings.items()}
        self._is_reloading = False

    def is_ready(self) -> bool:
        prepared = [stream.worker.prepared for stream in self._streams.values()]
        return len([each.result() for each in prepared if each.done()]) == len(prepared)

    def begin(self) -> None:
        log.info("%s", next(iter(self._streams.values())).worker.prepared.result().backend_note)
        for stream in self._streams.values():
            stream.begin()

    def is_done(self) -> bool:
        streams = self._streams
        is_done = all(stream.is_done for stream in streams.values())
        return is_done and not self._is_reloading and streams is self._streams

    def errors(self) -> list[Exception]:
        return [stream.error for stream in self._streams.values() if stream.error]

    def longest_wait(self) -> tuple[float, str]:
        return max(stream.longest_wait() for stream in self._streams.values())

    def reports(self) -> dict[str, dict[str, Any]]:
        return {name: stream.report() for name, stream in self._streams.items()}

    def swap_model(self, path: Path, stream: str | None) -> None:
        chosen, model = self._choose(stream), load_model(path)
        able = [each for each in chosen if model.KIND in each.model_kinds()]
        require(able, f"{path} is a {model.KIND} model, which {_names(chosen)} cannot use")
        _swap({each: each.worker.recipe.with_model(path, model) for each in able}, path)

    def restore_model(self, kind: str | None, stream: str | None) -> None:
        chosen = self._choose(stream)
        able = [each for each in chosen if kind in (None, *each.model_kinds())]
        require(able, f"{_names(chosen)} runs no {kind!r} model")
        _swap({each: each.worker.recipe.with_shipped(kind) for each in able}, "the shipped model")

    def _choose(self, name: str | None) -> list[Stream]:
        chosen = [stream for stream in self._streams.values() if name in (None, stream.name)]
        require(chosen, f"no stream {name!r}; there is {', '.join(self._streams)}")
        return chosen

    def reload(self) -> None:
        """Read the settings again. Either every change takes effect, or none does."""
        service, wanted = self._read_settings()
        for key in ServiceSettings.model_fields:
            is_same = getattr(service, key) == getattr(self._shared.settings, key)
            require(is_same, f"a change of {key} needs a restart")
        kept = {
            name: stream
            for name, stream in self._streams.items()
            if name in wanted
            and stream.worker.recipe.settings.has_source_of(wanted[name])
            and not stream.error
        }
        with ExitStack() as undo:
            added = {}
            for name in wanted.keys() - kept:
                added[name] = Stream(name, wanted[name], self._shared)
                undo.callback(added[name].stop)
                added[name].worker.prepared.result()
            _change({stream: Recipe.load(wanted[name]) for name, stream in kept.items()})
            undo.pop_all()
        self._is_reloading = True
        _stop((each for name, each in self._streams.items() if name not in kept), RELEASE_S)
        self._streams = {name: (kept | added)[name] for name in wanted}
        for stream in added.values():
            stream.begin()
        self._is_reloading = False
        log.info("reloaded: %s", ", ".join(wanted))

    def stop(self, timeout_s: float) -> None:
        _stop(self._streams.values(), timeout_s)


def _swap(recipes: Mapping[Stream, Recipe], model: object) -> None:
    changed = _change(recipes)
    require(changed, f"{_names(recipes)} has ended, so nothing would use {model}")
    log.info("%s now runs %s", _names(changed), model)


def _change(recipes: Mapping[Stream, Recipe]) -> list[Stream]:
    """Change every stream that has not ended, or none of them. Return those that changed."""
    with ExitStack() as prepared:
        successors = {}
        for stream, recipe in recipes.items():
            if not stream.has_ended:
                with about(stream.name):
                    successors[stream] = prepared.enter_context(stream.preparing(recipe))
        return [stream for stream, worker in successors.items() if stream.hand_over(worker)]


def _names(streams: Iterable[Stream]) -> str:
    return ", ".join(stream.name for stream in streams)


def _stop(streams: Iterable[Stream], timeout_s: float) -> None:
    deadline_s, stopping = time.monotonic() + timeout_s, list(streams)
    for stream in stopping:
        stream.stop()
    for stream in stopping:
        stream.join(deadline_s - time.monotonic())
