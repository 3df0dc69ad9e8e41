from handwire.mediapipe.tasks.python import vision
from handwire.mediapipe.tasks.python.base_options import BaseOptions

__all__ = ["BaseOptions", "vision"]
