import os
import subprocess
from pathlib import Path

import cv2


class StandInWebcam:
    """OpenCV's real V4L2 code meets `v4l2.c` in a process started with `environment`."""

    source = "97"

    def __init__(self, image, folder):
        self.image, self._folder = image, folder
        library, code = folder / "v4l2.so", Path(__file__).with_name("v4l2.c")
        subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, code], check=True)
        self.environment = {**os.environ, "LD_PRELOAD": str(library), "CAMERA_FOLDER": str(folder)}

    def plug(self):
        for width in (320, 640):
            cv2.imwrite(self._folder / "next.jpg", cv2.resize(self.image, (width, width * 9 // 16)))
            (self._folder / "next.jpg").replace(self._folder / f"{width}.jpg")

    def unplug(self):
        (self._folder / "640.jpg").unlink(missing_ok=True)

    def _stall(self, is_stalled):
        (Path.touch if is_stalled else Path.unlink)(self._folder / "stall")

    is_stalled = property(fset=_stall)
