"""How one source is opened and tracked. The keys are the command line's options."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from handwire.support.choices import BackendName, Estimate, Method, Quality, Rotation, View

if TYPE_CHECKING:
    from handwire.estimators.arrays import Model
    from handwire.sources import Source
    from handwire.tracker import Tracker

Paths = Annotated[
    list[Path], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class Opening(Settings):
    fps: float | None = None
    intrinsics: str | tuple[float, float, float, float] | None = None
    depth_unit: float | None = None
    poses: Path | None = None


class Tracking(Settings):
    model: Paths = Field(default_factory=list)
    backend: BackendName = "auto"
    method: Method = "default"
    view: View = "auto"
    estimate: Estimate = "both"
    quality: Quality = "fast"
    max_hands: int = 2
    min_confidence: float | None = None
    rotate: Rotation = 0
    mirrored: bool = False
    smooth: bool = True
    neighbours: int | None = None
    decay: float | None = None
    width: int | None = None

    def tracker(self, models: "Sequence[Model] | None" = None) -> "Tracker":
        """Return a new tracker. `models`, if given, are used in place of the model files."""
        from handwire.tracker import Tracker

        options = self.model_dump(include=set(Tracking.model_fields) - {"model"})
        return Tracker(self.model if models is None else models, **options)


class StreamSettings(Opening, Tracking):
    source: str = Field(repr=False)  # it may hold a password

    def open(self, endpoint: str | None = None) -> "Source":
        from handwire.sources import open_source

        return open_source(
            self.source,
            fps=self.fps,
            intrinsics=self.intrinsics,
            depth_unit_mm=self.depth_unit,
            endpoint=endpoint,
            poses=self.poses,
        )

    def has_source_of(self, other: "StreamSettings") -> bool:
        keys = {"source", *Opening.model_fields}
        return self.model_dump(include=keys) == other.model_dump(include=keys)
