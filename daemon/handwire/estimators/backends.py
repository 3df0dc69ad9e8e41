"""Chooses where the kernels run."""

from handwire.errors import HandwireError, require
from handwire.support.choices import BackendName
from handwire_kernels.backend import Backend, BackendUnavailableError
from handwire_kernels.cpu import CpuBackend
from handwire_kernels.cuda import CudaBackend


def open_backend(name: BackendName) -> tuple[Backend, str]:
    """Return the back end, and a line that says which it is and why."""
    require(name in ("auto", "cpu", "cuda"), f"no back end {name!r}: use auto, cpu or cuda")
    if name == "cpu":
        return CpuBackend(), "back end: cpu, as asked"
    try:
        backend = CudaBackend()
    except BackendUnavailableError as error:
        if name == "cuda":
            raise HandwireError(f"the cuda back end cannot run: {error}") from error
        return CpuBackend(), f"back end: cpu, because {error}"
    return backend, f"back end: cuda, because {backend.hardware} is usable"
