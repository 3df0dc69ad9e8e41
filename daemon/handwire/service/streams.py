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
from handwire.service.stage import Stage
from handwire.service.stream import Recipe, Stream
from handwire.settings import StreamSettings

log = logging.getLogger(__name__)

RELEASE_S = 8.0  # for a stopped stream to let go of its camera


class Streams:
    """One thread at a time changes it; the main loop may read it meanwhile."""

    def __init__(
        self,
        stage: Stage,
        settings: Mapping[str, StreamSettings],
        read_settings: Callable[[], Configuration],
    ) -> None:
        self._stage, self._read_settings = stage, read_settings
        self.publishes_frames = stage.settings.publish_frames
        self._streams = {name: Stream(name, each, stage) for name, each in settings.items()}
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
        names = ", ".join(self._streams)
        require(stream in (None, *self._streams), f"no stream {stream!r}; there is {names}")
        model = load_model(path)
        recipes = {
            each: each.recipe.with_model(path, model)
            for name, each in self._streams.items()
            if stream in (None, name) and model.KIND in each.model_kinds()
        }
        require(recipes, f"{path} is a {model.KIND} model, which {stream or names} cannot use")
        _change(recipes)
        log.info("%s now runs %s", ", ".join(each.name for each in recipes), path)

    def reload(self) -> None:
        """All of it takes effect, or none."""
        service, wanted = self._read_settings()
        for key in ServiceSettings.model_fields:
            is_same = getattr(service, key) == getattr(self._stage.settings, key)
            require(is_same, f"a change of {key} needs a restart")
        kept = {
            name: stream
            for name, stream in self._streams.items()
            if name in wanted
            and stream.recipe.settings.has_source_of(wanted[name])
            and not stream.error
        }
        with ExitStack() as undo:
            added = {}
            for name in wanted.keys() - kept:
                added[name] = Stream(name, wanted[name], self._stage)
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


def _change(recipes: Mapping[Stream, Recipe]) -> None:
    with ExitStack() as changes:
        for stream, recipe in recipes.items():
            with about(stream.name):
                changes.enter_context(stream.changing_to(recipe))


def _stop(streams: Iterable[Stream], timeout_s: float) -> None:
    deadline_s, stopping = time.monotonic() + timeout_s, list(streams)
    for stream in stopping:
        stream.stop()
    for stream in stopping:
        stream.join(deadline_s - time.monotonic())
