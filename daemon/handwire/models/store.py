"""Loads and saves models of any kind."""

from os import PathLike
from pathlib import Path

from handwire.color.model import ColorModel
from handwire.errors import about, require
from handwire.models.archive import read_archive, write_archive

SHIPPED_FOLDER = Path(__file__).parent


def load_model(path: str | PathLike[str] | None = None) -> ColorModel:
    """Read and check a model; with no path, the shipped one."""
    path = Path(path or SHIPPED_FOLDER / "color.npz")
    with about(path):
        archive = read_archive(path)
        kind = archive.text("kind")
        require(kind == ColorModel.KIND, f"unknown kind of model {kind[:40]!r}")
        return ColorModel.from_archive(archive)


def save_model(model: ColorModel, path: Path) -> None:
    write_archive(path, model.KIND, model.to_arrays())
