"""How a colour model is applied."""

from dataclasses import dataclass, replace
from typing import Any, Self

from handwire.errors import require
from handwire.estimators.base import Options
from handwire.estimators.forests.trees import MAX_FORESTS
from handwire.frame import MAX_SIDE_PIXELS

MIN_WIDTH = 32


@dataclass(frozen=True)
class ColorSettings:
    neighbours: int = 5  # the paper's K
    decay: float = 0.9  # the paper's lambda
    width: int = 320  # pixels; wider frames are shrunk to it

    def __post_init__(self) -> None:
        require(
            1 <= self.neighbours <= MAX_FORESTS,
            f"neighbours must be 1 to {MAX_FORESTS}, not {self.neighbours}",
        )
        require(0 < self.decay <= 1, f"decay must be above 0 and at most 1, not {self.decay}")
        require(
            MIN_WIDTH <= self.width <= MAX_SIDE_PIXELS,
            f"width must be {MIN_WIDTH} to {MAX_SIDE_PIXELS}, not {self.width}",
        )

    def overridden(self, **changes: Any) -> Self:
        """Return the settings with these changes. A change of `None` keeps the setting."""
        return replace(self, **{key: value for key, value in changes.items() if value is not None})

    def overridden_by(self, options: Options) -> Self:
        return self.overridden(
            neighbours=options.neighbours, decay=options.decay, width=options.width
        )
