"""Time and memory of `train pose` on 180,000 frames: CVAR's, listed over and over. Linux only."""

import itertools
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from common import data_folder, table

FRAMES = 180_000


def memory_mb(pid):
    """Of a process and its children, counting shared pages once."""
    with suppress(OSError, IndexError):
        own = int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1000
        children = " ".join(
            path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")
        )
        return own + sum(map(memory_mb, children.split()))
    return 0


with tempfile.TemporaryDirectory() as folder:
    Path(folder, "CVAR").symlink_to((data_folder() / "cvar").resolve())
    lines = []
    for name in ("P4", "P6", "P7"):
        for line in (data_folder() / "cvar" / name / "joint.txt").read_text().splitlines()[1:]:
            lines.append(f"CVAR/{name}/{line.rpartition('/')[2]}")
    Path(folder, "joint.txt").write_text(
        "\n".join(itertools.islice(itertools.cycle(lines), FRAMES))
    )
    started, peak = time.perf_counter(), 0
    training = subprocess.Popen(
        [sys.executable, "-m", "handwire", "train", "pose", folder, "-o", f"{folder}/model"]
    )
    while training.poll() is None:
        peak = max(peak, memory_mb(training.pid))
        time.sleep(0.5)
    assert training.returncode == 0
table(
    ["Frames", "Minutes", "Peak MB"], [(FRAMES, (time.perf_counter() - started) / 60, round(peak))]
)
