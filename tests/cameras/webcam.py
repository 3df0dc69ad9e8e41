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
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, code], check=True)
        self.environment = {**os.environ, "LD_PRELOAD": str(library), "CAMERA_FOLDER": str(folder)}

    def plug(self):
        """Its JPEGs are padded before their end marker, as many real cameras' are."""
        for size in ((320, 180), (640, 480), (640, 360)):
            jpeg = cv2.imencode(".jpg", cv2.resize(self.image, size))[1].tobytes()
            (self._folder / "next.jpg").write_bytes(jpeg[:-2] + bytes(40) + jpeg[-2:])
            (self._folder / "next.jpg").replace(self._folder / f"{size[1]}.jpg")

    def unplug(self):
        (self._folder / "360.jpg").unlink(missing_ok=True)

    def _stall(self, is_stalled):
        (Path.touch if is_stalled else Path.unlink)(self._folder / "stall")

    is_stalled = property(fset=_stall)
