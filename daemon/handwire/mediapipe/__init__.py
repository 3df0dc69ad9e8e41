"""MediaPipe's two hand APIs on handwire: `import handwire.mediapipe as mp`."""

from handwire.mediapipe import solutions, tasks
from handwire.mediapipe.image import Image, ImageFormat

__all__ = ["Image", "ImageFormat", "solutions", "tasks"]
