"""What this machine offers handwire, and what stands in the way."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from handwire.errors import HandwireError, one_line
from handwire.estimators.backends import open_backend
from handwire.sources.address import locate
from handwire.sources.realsense import sdk
from handwire.sources.webcam import Webcam, check_access
from handwire_client import Control, ServiceError
from handwire_client.endpoints import private_folder
from handwire_kernels.jit import is_cached

DEVICES = Path("/dev")
EXTRAS = {
    "cuda": ("pycuda", "the GPU"),
    "realsense": ("pyrealsense2", "RealSense cameras and files"),
    "cluster": ("distributed", "`process --cluster`"),
}


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "note", "problem"]  # a note is about something optional
    subject: str
    text: str
    fix: str = ""


def examine() -> Iterator[Finding]:
    for check in (_webcams, _realsense, _gpu, _compiler, _extras, _service):
        yield from check()


def _webcams() -> Iterator[Finding]:
    devices = sorted(DEVICES.glob("video[0-9]*"), key=lambda path: (len(path.name), path.name))
    if not devices:
        yield Finding("note", "camera", "no webcam", "plug one in; in a container, add --device")
    for device in devices:
        yield webcam_finding(device.name)


def webcam_finding(node: str) -> Finding:
    facts = Path("/sys/class/video4linux", node, "name")
    name = facts.read_text(errors="replace").strip() if facts.exists() else node
    label = f"SOURCE {node.removeprefix('video')}: {name}"
    try:
        check_access(f"/dev/{node}")
    except HandwireError as error:
        problem, _, fix = str(error).partition("; ")
        return Finding("problem", "camera", f"{label}, {problem}", fix or "plug it in again")
    frames = Webcam(locate(f"/dev/{node}")).frames()
    try:
        return Finding("ok", "camera", "{}, {}x{}".format(label, *next(frames).size))
    except HandwireError as error:  # most cameras add a node that carries only metadata
        return Finding(
            "note", "camera", f"{name}: {error}", "try another number, or close that one"
        )
    finally:
        frames.close()


def _realsense() -> Iterator[Finding]:
    if not find_spec("pyrealsense2"):
        return
    try:
        rs = sdk()
        keys = (rs.camera_info.serial_number, rs.camera_info.name)
        found = [list(map(device.get_info, keys)) for device in rs.context().query_devices()]
    except HandwireError as error:
        problem, _, fix = str(error).rpartition(": ")
        yield Finding("problem", "realsense", problem, fix)
    except RuntimeError as error:
        yield Finding("problem", "realsense", one_line(error), "install librealsense's udev rules")
    else:
        for serial, name in found:
            yield Finding("ok", "realsense", f"SOURCE realsense:{serial}: {name}")
        if not found:
            yield Finding("note", "realsense", "no camera", "plug it into a USB 3 port")


def _gpu() -> Iterator[Finding]:
    backend, note = open_backend("auto")
    backend.close()
    if backend.name == "cuda":
        yield Finding("ok", "gpu", f"{note}; its kernels give the known answers")
    else:
        fix = "for a GPU: an NVIDIA driver, nvcc on PATH, then pip install '.[cuda]'"
        if "wrong answers" in note:
            fix = "clear PyCUDA's cache, and check that nvcc is no newer than the driver"
        yield Finding("problem" if find_spec("pycuda") else "note", "gpu", note, fix)


def _compiler() -> Iterator[Finding]:
    if nvcc := shutil.which("nvcc"):
        printed = subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout
        yield Finding("ok", "compiler", f"{nvcc}, {printed.partition('release ')[2].split(',')[0]}")
    else:
        fix = "install the CUDA toolkit, and put its bin folder on PATH"
        yield Finding("note", "compiler", "no nvcc, which only the GPU needs", fix)
    if is_cached():
        yield Finding("ok", "compiler", "Numba can cache its kernels")
    else:
        fix = "set NUMBA_CACHE_DIR to a writable folder"
        yield Finding("problem", "compiler", "Numba has no cache, so every start is slow", fix)


def _extras() -> Iterator[Finding]:
    for extra, (module, use) in EXTRAS.items():
        if find_spec(module):
            yield Finding("ok", "extra", extra)
        else:
            yield Finding("note", "extra", f"no {extra}, for {use}", f"pip install '.[{extra}]'")


def _service() -> Iterator[Finding]:
    try:
        private_folder()
    except OSError as error:
        fix = f"point XDG_RUNTIME_DIR at a folder that user {os.getuid()} owns, or unset it"
        yield Finding("problem", "service", one_line(error), fix)
        return
    try:
        with Control(timeout_s=0.2) as control:
            yield Finding("ok", "service", f"running: {', '.join(control.streams())}")
    except (TimeoutError, ServiceError):
        yield Finding("note", "service", "none is running", "handwire serve SOURCE")
