"""Named choices, apart from the heavy modules so that the command line can list them at once."""

from typing import Literal

BackendName = Literal["auto", "cpu", "cuda"]
Method = Literal["default", "paper"]
View = Literal["auto", "worn", "facing"]
Estimate = Literal["both", "masks", "joints"]
Quality = Literal["fast", "best"]
Rotation = Literal[0, 90, 180, 270]

MAX_HANDS = 16
