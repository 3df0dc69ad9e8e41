"""The model file format and the shipped models."""

from pathlib import Path

SHIPPED_FOLDER = Path(__file__).parent


def shipped_paths() -> list[Path]:
    return sorted(SHIPPED_FOLDER.glob("*.npz"))
