import json
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

ROOT = Path(__file__).parent.parent
CUDA_ON_CPU = ROOT / "tests" / "cuda_on_cpu"
COMMAND = [sys.executable, "-m", "handwire"]


def run(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=200, **options
    )


def succeed(*arguments, **options):
    finished = run(*arguments, **options)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def refusal(*arguments, **options):
    """The one line that a failing command prints."""
    finished = run(*arguments, **options)
    assert finished.returncode != 0
    [line] = finished.stderr.splitlines()
    return line


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def write_video(path, images, times_ms=None, rotation=0, **container_options):
    import av

    with av.open(str(path), "w", container_options=container_options) as container:
        stream = container.add_stream("libx264", rate=30, options={"crf": "12", "bf": "0"})
        stream.height, stream.width = images[0].shape[:2]
        stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts = times_ms[index] if times_ms else round(index * 1000 / 30)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
