from dataclasses import dataclass
from enum import Enum


@dataclass
class BaseOptions:
    """They are accepted and not used: handwire has its own model, and picks its back end."""

    class Delegate(Enum):
        CPU = 0
        GPU = 1

    model_asset_path: str | None = None
    model_asset_buffer: bytes | None = None
    delegate: Delegate | None = None
