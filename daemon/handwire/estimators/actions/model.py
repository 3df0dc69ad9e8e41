"""The models of gestures and contact: the shipped classifiers, and poses that a user has taught."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from handwire.errors import HandwireError, require
from handwire.estimators.actions.contact import PIXELS
from handwire.estimators.actions.shapes import FEATURES
from handwire.estimators.arrays import Archive, text_array
from handwire_kernels.arrays import F32
from handwire_kernels.network_layout import Network, NetworkError

# The classifier's classes. A thumb is then named by which way it points.
SHAPES = (
    "none",
    "fist",
    "open_palm",
    "point",
    "victory",
    "three",
    "four",
    "thumb",
    "ok",
    "call",
    "horns",
)
MAX_TAUGHT, MAX_NAME_LENGTH = 100, 40
EXAMPLES_A_GESTURE = 12


@dataclass(frozen=True)
class ActionModel:
    KIND: ClassVar[str] = "actions"

    contact: Network  # from an RGB `grip_crop` to log odds
    # Two dense layers from `shape_features` to SHAPES. The last row of each holds its biases.
    hidden: F32
    output: F32

    def shape_probabilities(self, features: F32) -> F32:
        hidden = np.maximum(features @ self.hidden[:-1] + self.hidden[-1], 0)
        logits = hidden @ self.output[:-1] + self.output[-1]
        odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=-1, keepdims=True))

    def to_arrays(self) -> dict[str, ArrayLike]:
        layers: dict[str, ArrayLike] = {"hidden": self.hidden, "output": self.output}
        return layers | self.contact.to_arrays("contact", np.float16)

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        contact = archive.network("contact")
        try:
            answer = contact.map_shapes(PIXELS, PIXELS)[contact.outputs[0]]
        except NetworkError as error:
            raise HandwireError(f"contact: {error}") from error
        require((contact.input_channels, answer) == (3, (1, 1, 1)), "contact has the wrong shape")
        hidden = archive.array("hidden", np.float32, FEATURES + 1, None)
        return cls(
            contact, hidden, archive.array("output", np.float32, hidden.shape[1] + 1, len(SHAPES))
        )


@dataclass(frozen=True)
class TaughtGestures:
    KIND: ClassVar[str] = "gestures"

    names: tuple[str, ...]
    examples: F32  # (names, EXAMPLES_A_GESTURE, 21, 3) joints in metres

    def to_arrays(self) -> dict[str, ArrayLike]:
        return {"names": text_array("\n".join(self.names)), "examples": self.examples}

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        names = tuple(archive.text("names").splitlines())
        require(len(names) <= MAX_TAUGHT, f"a file holds at most {MAX_TAUGHT} gestures")
        for name in names:
            check_name(name)
        return cls(
            names, archive.array("examples", np.float32, len(names), EXAMPLES_A_GESTURE, 21, 3)
        )


def check_name(name: str) -> None:
    require(
        0 < len(name) <= MAX_NAME_LENGTH and name.isprintable() and name == name.strip(),
        f"a gesture's name has 1 to {MAX_NAME_LENGTH} printable characters",
    )
