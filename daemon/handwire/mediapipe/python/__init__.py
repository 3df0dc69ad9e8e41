"""MediaPipe's longer name for its solutions, as in `mediapipe.python.solutions.hands`."""

import sys

from handwire.mediapipe import solutions

sys.modules[f"{__name__}.solutions"] = solutions
for _name in solutions.__all__:
    sys.modules[f"{__name__}.solutions.{_name}"] = getattr(solutions, _name)
