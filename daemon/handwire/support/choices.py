"""Named choices, apart from the heavy modules so that the command line can list them at once."""

from typing import Literal

BackendName = Literal["auto", "cpu", "cuda"]
Method = Literal["default", "paper"]
