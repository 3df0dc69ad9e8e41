"""The API of `mediapipe.solutions.hands`."""

from itertools import count
from typing import NamedTuple, Self

from handwire.mediapipe.landmarks import HAND_CONNECTIONS, HandFinder, HandLandmark, LandmarkList
from handwire.tracker import ASSUMED_FPS
from handwire_kernels.arrays import U8

__all__ = ["HAND_CONNECTIONS", "HandLandmark", "Hands"]


class Classification(NamedTuple):
    index: int  # type: ignore[assignment]
    score: float
    label: str


class ClassificationList(NamedTuple):
    classification: list[Classification]


class SolutionOutputs(NamedTuple):
    """Each is None if there is no hand."""

    multi_hand_landmarks: list[LandmarkList] | None
    multi_hand_world_landmarks: list[LandmarkList] | None
    multi_handedness: list[ClassificationList] | None


class Hands:
    def __init__(
        self,
        static_image_mode: bool = False,
        max_num_hands: int = 2,
        model_complexity: int = 1,
        min_detection_confidence: float = 0.5,
        min_tracking_confidence: float = 0.5,
    ) -> None:
        floor = min(min_detection_confidence, 1 if static_image_mode else min_tracking_confidence)
        self._finder = HandFinder(
            max_num_hands, floor, quality="best" if model_complexity else "fast"
        )
        self._is_static, self._frames = static_image_mode, count()

    def process(self, image: U8) -> SolutionOutputs:
        """Take an RGB picture. Handedness assumes that it is mirrored, as a selfie is."""
        hands = self._finder.find(
            image, None if self._is_static else next(self._frames) / ASSUMED_FPS
        )
        sides = [
            Classification(int(not hand.is_right), hand.score, "Left" if hand.is_right else "Right")
            for hand in hands
        ]
        return SolutionOutputs(
            [LandmarkList(hand.normalised) for hand in hands] or None,
            [LandmarkList(hand.world) for hand in hands] or None,
            [ClassificationList([side]) for side in sides] or None,
        )

    def reset(self) -> None:
        self._finder.reset()

    def close(self) -> None:
        self._finder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
