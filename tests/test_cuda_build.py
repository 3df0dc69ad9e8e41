import subprocess

import pytest

from handwire_kernels.cuda.sources import NVCC_OPTIONS, SOURCE_FOLDER, source_text


@pytest.mark.needs("nvcc")
@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("name", sorted(path.name for path in SOURCE_FOLDER.glob("*.cu")))
def test_nvcc_compiles_without_warnings_or_spills(name, architecture, tmp_path):
    (tmp_path / name).write_text(source_text(name))
    strict = ["-Werror=all-warnings", "-Xptxas=--warn-on-spills,--warning-as-error"]
    command = ["nvcc", "-cubin", f"-arch={architecture}", *NVCC_OPTIONS, *strict, name]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")
