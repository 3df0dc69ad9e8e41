"""Loads and saves models of any kind."""

from collections.abc import Iterable, Sequence
from functools import cache
from os import PathLike
from pathlib import Path
from typing import cast

from handwire.errors import HandwireError, about, require
from handwire.estimators.arrays import Model
from handwire.estimators.base import Options
from handwire.estimators.table import ESTIMATORS, rows_for
from handwire.frame import Frame
from handwire.models import SHIPPED_FOLDER
from handwire.models.archive import read_archive, write_archive
from handwire.support.files import check_replaceable

KINDS = {row.model.KIND: row.model for row in ESTIMATORS}

DEFAULTS = Options()

ModelOrPath = Model | str | PathLike[str]


def kinds_for(frame: Frame) -> list[str]:
    """Return the kinds of model that frames like this one can use."""
    return [row.model.KIND for row in rows_for(frame, DEFAULTS)]


def load_model(path: str | PathLike[str]) -> Model:
    """Read a model and check it."""
    with about(path):
        require(Path(path).is_file(), "no such file")
        archive = read_archive(Path(path))
        kind = archive.text("kind")
        require(kind in KINDS, f"unknown kind of model {kind[:40]!r}")
        return KINDS[kind].from_archive(archive)


def load_kind[Kind: Model](kind: type[Kind], path: str | PathLike[str]) -> Kind:
    model = load_model(path)
    if not isinstance(model, kind):
        raise HandwireError(f"{path} is a {model.KIND} model; this needs a {kind.KIND} model")
    return model


def shipped_path(kind: type[Model]) -> Path:
    return SHIPPED_FOLDER / f"{kind.KIND}.npz"


def shipped_model[Kind: Model](kind: type[Kind]) -> Kind:
    """Return the one copy that all streams and trackers share. Do not change its arrays."""
    return cast(Kind, _read_once(shipped_path(kind)))


_read_once = cache(load_model)


def check_output(path: Path, kind: type[Model], inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuse to save over anything but a model of this kind that the command does not read."""

    def is_such_a_model(path: Path) -> bool:
        try:
            return read_archive(path).text("kind") == kind.KIND
        except HandwireError:
            return False

    check_replaceable(path, is_such_a_model, inputs)


def save_model(model: Model, path: Path) -> None:
    check_output(path, type(model))
    write_archive(path, model.KIND, model.to_arrays())


class GivenModels:
    """A user's models, with the shipped one for each other kind."""

    def __init__(self, given: ModelOrPath | Sequence[ModelOrPath] | None) -> None:
        self._models: dict[type[Model], Model] = {}
        self._name = "this"
        several = [given] if isinstance(given, Model | str | PathLike) else given or []
        for each in several:
            model = each if isinstance(each, Model) else load_model(each)
            self._models[type(model)] = model
            self._name = "this" if model is each else str(each)

    def of_kind(self, kind: type[Model]) -> Model:
        return self._models.get(kind) or shipped_model(kind)

    def check_used(self, frame: Frame) -> None:
        """Refuse a lone model that this frame has no use for. Several may serve other streams."""
        if len(self._models) == 1 and (kind := next(iter(self._models))).KIND not in kinds_for(
            frame
        ):
            source = "depth" if frame.depth_mm is not None else "colour"
            raise HandwireError(f"{self._name} is a {kind.KIND} model, but the source is {source}")
