"""Loads and saves models of any kind."""

from os import PathLike
from pathlib import Path
from typing import TypeVar

from handwire.color.model import ColorModel
from handwire.depth.model import PoseModel
from handwire.errors import HandwireError, about, require
from handwire.models.archive import read_archive, write_archive

SHIPPED_FOLDER = Path(__file__).parent

Model = ColorModel | PoseModel
Kind = TypeVar("Kind", ColorModel, PoseModel)


def load_model(path: str | PathLike[str]) -> Model:
    """Read a model and check it."""
    with about(path):
        require(Path(path).is_file(), "no such file")
        archive = read_archive(Path(path))
        kind = archive.text("kind")
        require(kind in (ColorModel.KIND, PoseModel.KIND), f"unknown kind of model {kind[:40]!r}")
        return (ColorModel if kind == ColorModel.KIND else PoseModel).from_archive(archive)


def load_kind(kind: type[Kind], path: str | PathLike[str]) -> Kind:
    model = load_model(path)
    if not isinstance(model, kind):
        raise HandwireError(f"{path} is a {model.KIND} model; this needs a {kind.KIND} model")
    return model


def shipped_path(kind: type[Model]) -> Path:
    return SHIPPED_FOLDER / f"{kind.KIND}.npz"


def shipped_model(kind: type[Kind]) -> Kind:
    return load_kind(kind, shipped_path(kind))


def save_model(model: Model, path: Path) -> None:
    write_archive(path, model.KIND, model.to_arrays())
