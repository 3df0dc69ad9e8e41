"""The API of MediaPipe's `HandLandmarker` task."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from itertools import pairwise
from typing import NamedTuple, Self

from handwire.mediapipe.image import Image
from handwire.mediapipe.landmarks import HandFinder, Landmark
from handwire.mediapipe.solutions import drawing_styles as drawing_styles
from handwire.mediapipe.solutions import drawing_utils as drawing_utils
from handwire.mediapipe.tasks.python.base_options import BaseOptions


class RunningMode(Enum):
    IMAGE = "IMAGE"
    VIDEO = "VIDEO"
    LIVE_STREAM = "LIVE_STREAM"


class _Connection(NamedTuple):
    start: int
    end: int


def _chain(*joints: int) -> list[_Connection]:
    return list(map(_Connection._make, pairwise(joints)))


class HandLandmarksConnections:
    """Unlike those of `solutions`, these join the index finger to the thumb's root."""

    Connection = _Connection
    HAND_PALM_CONNECTIONS = _chain(0, 1, 5, 9, 13, 17) + _chain(0, 17)
    HAND_THUMB_CONNECTIONS = _chain(1, 2, 3, 4)
    HAND_INDEX_FINGER_CONNECTIONS = _chain(5, 6, 7, 8)
    HAND_MIDDLE_FINGER_CONNECTIONS = _chain(9, 10, 11, 12)
    HAND_RING_FINGER_CONNECTIONS = _chain(13, 14, 15, 16)
    HAND_PINKY_FINGER_CONNECTIONS = _chain(17, 18, 19, 20)
    HAND_CONNECTIONS = (
        HAND_PALM_CONNECTIONS
        + HAND_THUMB_CONNECTIONS
        + HAND_INDEX_FINGER_CONNECTIONS
        + HAND_MIDDLE_FINGER_CONNECTIONS
        + HAND_RING_FINGER_CONNECTIONS
        + HAND_PINKY_FINGER_CONNECTIONS
    )


@dataclass
class ImageProcessingOptions:
    rotation_degrees: int = 0  # clockwise, which make the picture upright


@dataclass
class Category:
    index: int
    score: float
    display_name: str
    category_name: str


@dataclass
class HandLandmarkerResult:
    handedness: list[list[Category]]
    hand_landmarks: list[list[Landmark]]
    hand_world_landmarks: list[list[Landmark]]


@dataclass
class HandLandmarkerOptions:
    base_options: BaseOptions | None = None
    running_mode: RunningMode = RunningMode.IMAGE
    num_hands: int = 1
    min_hand_detection_confidence: float = 0.5
    min_hand_presence_confidence: float = 0.5
    min_tracking_confidence: float = 0.5
    result_callback: Callable[[HandLandmarkerResult, Image, int], None] | None = None


class HandLandmarker:
    """Its tracker lives on a thread of its own, so that a live stream's calls return at once."""

    def __init__(self, options: HandLandmarkerOptions) -> None:
        if (options.running_mode == RunningMode.LIVE_STREAM) != bool(options.result_callback):
            raise ValueError("give result_callback in the live stream mode, and only there")
        self._options, self._thread = options, ThreadPoolExecutor(1)
        self._finder: HandFinder | None = None
        self._rotation = 0
        self._last_ms: int | None = None
        self._pending: Future[None] | None = None
        self._error: Exception | None = None

    @classmethod
    def create_from_options(cls, options: HandLandmarkerOptions) -> Self:
        return cls(options)

    @classmethod
    def create_from_model_path(cls, model_path: str) -> Self:
        return cls(HandLandmarkerOptions())

    def detect(
        self, image: Image, image_processing_options: ImageProcessingOptions | None = None
    ) -> HandLandmarkerResult:
        self._check(RunningMode.IMAGE, None)
        return self._thread.submit(self._detect, image, None, image_processing_options).result()

    def detect_for_video(
        self,
        image: Image,
        timestamp_ms: int,
        image_processing_options: ImageProcessingOptions | None = None,
    ) -> HandLandmarkerResult:
        self._check(RunningMode.VIDEO, timestamp_ms)
        arguments = image, timestamp_ms / 1000, image_processing_options
        return self._thread.submit(self._detect, *arguments).result()

    def detect_async(
        self,
        image: Image,
        timestamp_ms: int,
        image_processing_options: ImageProcessingOptions | None = None,
    ) -> None:
        """Return at once. A frame that is still waiting when the next comes is dropped."""
        self._check(RunningMode.LIVE_STREAM, timestamp_ms)

        def report() -> None:
            assert self._options.result_callback
            try:
                result = self._detect(image, timestamp_ms / 1000, image_processing_options)
                self._options.result_callback(result, image, timestamp_ms)
            except Exception as error:
                self._error = error

        self._raise_any_error()
        if self._pending:
            self._pending.cancel()
        self._pending = self._thread.submit(report)

    def _raise_any_error(self) -> None:
        """An error on the other thread, in the callback too, is raised by the next call."""
        error, self._error = self._error, None
        if error:
            raise error

    def _check(self, mode: RunningMode, timestamp_ms: int | None) -> None:
        if mode != self._options.running_mode:
            raise ValueError(f"this call needs the running mode {mode.name}")
        if timestamp_ms is not None and self._last_ms is not None and timestamp_ms <= self._last_ms:
            raise ValueError("timestamps must rise")
        self._last_ms = timestamp_ms

    def _finder_for(self, rotation: int) -> HandFinder:
        if not self._finder or rotation != self._rotation:
            self._close_finder()
            given = self._options
            floor = min(given.min_hand_detection_confidence, given.min_hand_presence_confidence)
            self._finder = HandFinder(given.num_hands, floor, quality="best", rotate=rotation)
            self._rotation = rotation
        return self._finder

    def _close_finder(self) -> None:
        if self._finder:
            self._finder.close()
        self._finder = None

    def _detect(
        self, image: Image, time_s: float | None, processing: ImageProcessingOptions | None
    ) -> HandLandmarkerResult:
        finder = self._finder_for(processing.rotation_degrees % 360 if processing else 0)
        hands = finder.find(image.numpy_view()[..., :3], time_s)
        names = ["Right" if hand.is_right else "Left" for hand in hands]
        return HandLandmarkerResult(
            [
                [Category(int(n == "Left"), h.score, n, n)]
                for n, h in zip(names, hands, strict=True)
            ],
            [hand.normalised for hand in hands],
            [hand.world for hand in hands],
        )

    def close(self) -> None:
        with suppress(RuntimeError):  # it has been closed before
            self._thread.submit(self._close_finder)
        self._thread.shutdown()
        self._raise_any_error()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
