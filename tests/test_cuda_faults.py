"""A card that fails, played by the stand-in for PyCUDA."""

import numpy as np
import pytest

from handwire.estimators.backends import open_backend
from handwire_kernels.backend import BackendFaultError

DEPTH_MM, CAMERA = np.full((1, 16, 16), 500, np.uint16), (100.0, 100.0, 8.0, 8.0)


@pytest.fixture
def driver(request, monkeypatch):
    if request.config.getoption("--gpu"):
        pytest.skip("only the stand-in faults on demand")
    from pycuda import driver

    monkeypatch.setattr(driver, "launches_towards_fault", 0)
    return driver


def test_a_fault_is_one_line_and_the_context_is_still_popped(driver, monkeypatch):
    monkeypatch.setenv("CUDA_ON_CPU_FAULT_AFTER", "1")
    backend, _ = open_backend("cuda")
    kernel = backend.depth_kernel()
    kernel.load(DEPTH_MM, CAMERA)
    kernel.seeds()
    for call in (kernel.seeds, lambda: kernel.load(DEPTH_MM, CAMERA), backend.depth_kernel):
        with pytest.raises(BackendFaultError, match=r"\A.*illegal memory access.*\Z"):
            call()
    backend.close()
    backend.close()
    with pytest.raises(driver.Error, match="no context"):
        driver.need_context()
    assert open_backend("auto")[0].name == "cpu"


@pytest.mark.cuda
def test_kernels_compile_where_no_cache_can_be_written(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    backend, _ = open_backend("cuda")
    backend.close()
