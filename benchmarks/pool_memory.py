"""The service's memory over time, with 20 of 50 forests on every pixel of 720p."""

import tempfile
from pathlib import Path

from common import kitchen_pool, kitchen_video, table, write_h264
from handwire.bench.commands import serving
from handwire.models.store import save_model
from handwire_client import Client
from soak import MASKS

OPTIONS = ["-k", 20, "--width", 1280, "--every-frame", "--speed", 0, "--wait-for", 1, *MASKS]

with tempfile.TemporaryDirectory() as folder:
    save_model(kitchen_pool(50)[0], model := Path(folder, "pool.npz"))
    video = write_h264(Path(folder, "hd.mp4"), kitchen_video(150))
    with serving(video, "--model", model, *OPTIONS) as (service, endpoint):
        results = (result for result in Client(endpoint, masks=True) if result.frame % 900 == 100)
        readings = [(result.frame, service.status("VmRSS") // 1024) for result in results]
table(["Frame", "MB"], readings)
