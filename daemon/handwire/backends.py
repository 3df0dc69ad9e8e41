"""Chooses where the kernels run."""

import logging

from handwire.choices import BackendName
from handwire.errors import HandwireError, require
from handwire_kernels.backend import Backend, BackendUnavailableError
from handwire_kernels.cpu import CpuBackend
from handwire_kernels.cuda import CudaBackend

log = logging.getLogger(__name__)


def open_backend(name: BackendName) -> Backend:
    require(name in ("auto", "cpu", "cuda"), f"no back end {name!r}: use auto, cpu or cuda")
    if name == "cpu":
        return CpuBackend()
    try:
        backend = CudaBackend()
    except BackendUnavailableError as error:
        if name == "cuda":
            raise HandwireError(f"the cuda back end cannot run: {error}") from error
        log.info("back end: cpu, because %s", error)
        return CpuBackend()
    log.info("back end: cuda, because %s is usable", backend.hardware)
    return backend
