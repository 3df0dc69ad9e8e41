import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import pytest
from hypothesis import settings

import cuda_on_cpu
from handwire.estimators.backends import open_backend
from handwire.estimators.depth.model import PoseModel
from handwire.estimators.masks.model import ColorModel
from handwire.models.store import shipped_model
from handwire.synthetic.scene import DemoScene
from handwire_client import Control
from helpers import COMMAND, TESTS, await_log

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


# Neither a program nor a wheel could prevent these skips, so `--complete` allows them.
UNAVOIDABLE = re.compile("needs real recordings|only root|only the stand-in")


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the CUDA tests on a real card")
    parser.addoption("--complete", action="store_true", help="fail a test that lacks a tool")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        if missing := [program for program in mark.args if not shutil.which(program)]:
            pytest.skip(f"needs {' and '.join(missing)} on PATH")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return refuse_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return refuse_skip((yield), collector.config)


def refuse_skip(report, config):
    if config.getoption("--complete") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not UNAVOIDABLE.search(reason):
            report.outcome, report.longrepr = "failed", f"nothing may be missing. {reason}"
    return report


@pytest.fixture(autouse=True)
def gpu_for_cuda_tests_only(request, monkeypatch):
    """A test marked `cuda`, and its child processes, get the stand-in, or with --gpu the card."""
    if not request.node.get_closest_marker("cuda"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    elif not request.config.getoption("--gpu"):
        if not (cuda_on_cpu.pycuda_extension() and shutil.which("g++")):
            pytest.skip("needs g++ and PyCUDA: run `make pycuda` (docs/development.md)")
        cuda_on_cpu.driver()
        for name, value in cuda_on_cpu.environment().items():
            monkeypatch.setenv(name, value)


@pytest.fixture
def stand_in(request):
    """The stand-in driver's library, for a test marked `cuda`."""
    if request.config.getoption("--gpu"):
        pytest.skip("only the stand-in driver counts, and fails on demand")
    return cuda_on_cpu.driver()


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def backend_name(request):
    return request.param


@pytest.fixture
def backend(backend_name):
    opened, _ = open_backend(backend_name)
    yield opened
    opened.close()


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("HANDWIRE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip(
            "needs real recordings: set HANDWIRE_DATA to their folder (docs/development.md)"
        )
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def scene():
    return DemoScene()


@pytest.fixture
def dataset(tmp_path, scene):
    """Three labelled frames of hands in blue gloves, which the shipped model does not know."""
    for part in ("frames", "masks"):
        (tmp_path / "gloves" / part).mkdir(parents=True)
    for index in range(3):
        bgr, labels = scene.color(index * 1.1, (220, 60, 120))
        cv2.imwrite(str(tmp_path / f"gloves/frames/{index}.png"), bgr)
        cv2.imwrite(str(tmp_path / f"gloves/masks/{index}.png"), labels)
    return tmp_path / "gloves"


@pytest.fixture
def socket_path():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own paths can be too long for a socket
        yield Path(folder, "hands.sock")


@pytest.fixture
def endpoint(socket_path):
    return f"ipc://{socket_path}"


@pytest.fixture
def serve(start, endpoint):
    """Start a service on `endpoint`, and wait until it is ready."""

    def launch(*arguments, bind=endpoint, **options):
        service = start("serve", *arguments, "--bind", bind, **options)
        await_log(service, "waiting" if "--wait-for" in arguments else "serving")
        return service

    return launch


@pytest.fixture
def control(endpoint):
    with Control(endpoint, timeout_s=30) as opened:
        yield opened


@pytest.fixture(autouse=True)
def own_runtime_folder(monkeypatch, socket_path):
    """No test meets a service that the developer has running."""
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(socket_path.parent))


@pytest.fixture
def start():
    """Start a handwire command in the background."""
    started = []

    def launch(*arguments, faults=None, **options):
        """`faults` is Python that `with_faults.py` runs first."""
        command = [sys.executable, TESTS / "with_faults.py", faults] if faults else COMMAND
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([*command, *map(str, arguments)], **pipes | options))
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture(scope="session")
def pose_model():
    return shipped_model(PoseModel)


@pytest.fixture(scope="session")
def color_model():
    return shipped_model(ColorModel)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """A script error, or a request to anywhere but loopback, fails the test."""
    opened, faults = browser.new_page(viewport={"width": 1200, "height": 720}), []
    opened.set_default_timeout(90_000)
    opened.on("pageerror", faults.append)
    is_local = re.compile(r"(blob:)?http://(127\.0\.0\.1|localhost):").match
    opened.on("request", lambda request: is_local(request.url) or faults.append(request.url))
    yield opened
    opened.close()
    assert faults == []


@pytest.fixture
def view(start, endpoint):
    """Start the viewer, and return its address."""

    def launch(*arguments):
        viewer = start("view", "--connect", endpoint, "--no-open", *arguments)
        return viewer.stdout.readline().split()[-1]

    return launch
