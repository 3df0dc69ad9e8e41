"""A card that fails or answers wrongly, and programs that never close it."""

import ctypes
import gc
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from handwire import HandwireError
from handwire.estimators.backends import open_backend
from handwire_kernels.backend import BackendFaultError
from handwire_kernels.cuda.device import Buffer
from handwire_kernels.cuda.sources import SOURCE_FOLDER
from helpers import json_lines, run

pytestmark = pytest.mark.cuda

DEPTH_MM, CAMERA = np.full((1, 16, 16), 500, np.uint16), (100.0, 100.0, 8.0, 8.0)
KERNELS = [
    kernel
    for path in sorted(SOURCE_FOLDER.glob("*.cu"))
    if path.name != "color_walk.cu"  # the paper's baselines, which no back end offers
    for kernel in re.findall(r"__global__ void (\w+)", path.read_text())
]


def in_use(stand_in):
    return stand_in.live_blocks(), ctypes.c_int.in_dll(stand_in, "live_handles").value


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_kernel_that_does_nothing_is_found_at_once(stand_in, monkeypatch, kernel):
    monkeypatch.setenv("CUDA_ON_CPU_IDLE", kernel)
    backend, note = open_backend("auto")
    assert (backend.name, "CUDA on the CPU gives wrong answers" in note) == ("cpu", True)
    with pytest.raises(HandwireError, match=r"cannot run: .* wrong answers"):
        open_backend("cuda")


def test_doctor_checks_the_answers(stand_in):
    def finding(**variables):
        [findings] = json_lines(run("doctor", "--json", env=os.environ | variables).stdout)
        return next(each for each in findings if each["subject"] == "gpu")

    assert finding()["level"] == "ok"
    wrong = finding(CUDA_ON_CPU_IDLE="estimate_poses")
    assert (wrong["level"], wrong["text"].endswith("kernels: depth")) == ("problem", True)


def test_a_fault_is_one_line_and_closing_still_works(stand_in, monkeypatch):
    backend, _ = open_backend("cuda")
    monkeypatch.setenv("CUDA_ON_CPU_FAULT", "mark_seeds:2")
    kernel = backend.depth_kernel()
    kernel.load(DEPTH_MM, CAMERA)
    kernel.seeds()
    for call in (kernel.seeds, lambda: kernel.load(DEPTH_MM, CAMERA), backend.depth_kernel):
        with pytest.raises(BackendFaultError, match=r"\A.*illegal memory access.*\Z"):
            call()
    backend.close()
    backend.close()
    with pytest.raises(BackendFaultError, match="closed"):
        kernel.seeds()
    assert open_backend("auto")[0].name == "cpu"


def test_a_program_may_end_without_closing_its_trackers():
    program = """
import threading, numpy, handwire
kept = []
def use():
    tracker = handwire.Tracker(backend="cuda", intrinsics=(100, 100, 8, 8))
    tracker.process(numpy.full((16, 16), 500, numpy.uint16))
    kept.extend([tracker, tracker.frame_memory((8, 8, 3))])
use()
thread = threading.Thread(target=use)
thread.start()
thread.join()
print(len(kept))
"""
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "4\n", "")


@pytest.mark.filterwarnings("error")
def test_any_thread_may_drop_frame_memory_or_an_open_back_end(stand_in):
    gc.collect()
    blocks, handles = in_use(stand_in)
    held = [open_backend("cuda")[0]]
    assert in_use(stand_in)[0] == blocks  # nothing is left of the known answers
    held = [held[0].frame_memory((4, 8), np.uint8)[1:], held[0].depth_kernel(), held[0]]
    with ThreadPoolExecutor(1) as other:
        other.submit(held.__delitem__, slice(1, None)).result()
        held[0][:] = 7  # it outlives the back end
        assert in_use(stand_in) == (blocks + 1, handles)
        other.submit(held.clear).result()
    assert in_use(stand_in) == (blocks, handles)


def test_the_stand_in_shows_a_missing_wait_and_a_copy_from_freed_memory(stand_in):
    device = open_backend("cuda")[0].device
    stream, buffer = device.stream(), Buffer(device, np.uint8)
    buffer.reserve(4)
    buffer.download(stream, 0, 4, device.upload(np.full(4, 7, np.uint8)))
    assert not buffer.host.any()
    stream.synchronize()
    assert buffer.host.tolist() == [7] * 4
    buffer.send(stream, device.pinned((4,), np.uint8))
    with pytest.raises(BackendFaultError, match="invalid argument"):
        stream.synchronize()


def test_the_cache_folder_is_made_or_else_done_without(monkeypatch, tmp_path):
    monkeypatch.delenv("PYCUDA_DISABLE_CACHE", raising=False)
    (tmp_path / "file").touch()
    for folder in ("not/made/yet", "file/cache"):
        monkeypatch.setenv("PYCUDA_CACHE_DIR", str(tmp_path / folder))
        open_backend("cuda")[0].close()
    assert len(list(tmp_path.glob("not/made/yet/*.cubin"))) == 7
