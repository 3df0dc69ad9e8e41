from handwire.mediapipe.tasks import python
from handwire.mediapipe.tasks.python import BaseOptions, vision

__all__ = ["BaseOptions", "python", "vision"]
