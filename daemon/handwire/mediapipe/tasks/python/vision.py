"""The API of MediaPipe's `HandLandmarker` task."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Self

from handwire.mediapipe import landmarks
from handwire.mediapipe.image import Image
from handwire.mediapipe.landmarks import HandFinder, Landmark
from handwire.mediapipe.solutions import drawing_styles as drawing_styles
from handwire.mediapipe.solutions import drawing_utils as drawing_utils
from handwire.mediapipe.tasks.python.base_options import BaseOptions


class RunningMode(Enum):
    IMAGE = "IMAGE"
    VIDEO = "VIDEO"
    LIVE_STREAM = "LIVE_STREAM"


class HandLandmarksConnections:
    class Connection(NamedTuple):
        start: int
        end: int

    HAND_CONNECTIONS = tuple(map(Connection._make, sorted(landmarks.HAND_CONNECTIONS)))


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
        floor = min(options.min_hand_detection_confidence, options.min_hand_presence_confidence)
        self._finder = self._thread.submit(HandFinder, options.num_hands, floor).result()
        self._last_ms: int | None = None
        self._pending: Future[None] | None = None

    @classmethod
    def create_from_options(cls, options: HandLandmarkerOptions) -> Self:
        return cls(options)

    @classmethod
    def create_from_model_path(cls, model_path: str) -> Self:
        return cls(HandLandmarkerOptions())

    def detect(self, image: Image) -> HandLandmarkerResult:
        self._check(RunningMode.IMAGE, None)
        return self._thread.submit(self._detect, image, None).result()

    def detect_for_video(self, image: Image, timestamp_ms: int) -> HandLandmarkerResult:
        self._check(RunningMode.VIDEO, timestamp_ms)
        return self._thread.submit(self._detect, image, timestamp_ms / 1000).result()

    def detect_async(self, image: Image, timestamp_ms: int) -> None:
        """A frame that is still waiting when the next comes is dropped."""
        self._check(RunningMode.LIVE_STREAM, timestamp_ms)

        def report() -> None:
            assert self._options.result_callback
            self._options.result_callback(
                self._detect(image, timestamp_ms / 1000), image, timestamp_ms
            )

        if self._pending and not self._pending.cancel() and self._pending.done():
            self._pending.result()  # raises what the callback raised
        self._pending = self._thread.submit(report)

    def _check(self, mode: RunningMode, timestamp_ms: int | None) -> None:
        if mode != self._options.running_mode:
            raise ValueError(f"this call needs the running mode {mode.name}")
        if timestamp_ms is not None and self._last_ms is not None and timestamp_ms <= self._last_ms:
            raise ValueError("timestamps must rise")
        self._last_ms = timestamp_ms

    def _detect(self, image: Image, time_s: float | None) -> HandLandmarkerResult:
        hands = self._finder.find(image.numpy_view()[..., :3], time_s)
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
        self._thread.submit(self._finder.close)
        self._thread.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
