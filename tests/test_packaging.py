import os
import subprocess
import sys
import zipfile

from helpers import ROOT, TESTS


def test_the_wheel_holds_every_file_that_is_not_python(tmp_path):
    """`deploy/check.sh` installs it in a clean environment, and runs it."""
    build = ["pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation", "-w", tmp_path, ROOT]
    subprocess.run([sys.executable, "-m", *build], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        held = {name.rpartition("/")[2] for name in wheel.namelist()}
    for pattern in ("*.cu", "*.npz", "NOTICE", "*.js", "*.css", "*.html", "*.svg"):
        tops = ("daemon", "kernels", "clients/web")
        assert set() < {path.name for top in tops for path in (ROOT / top).rglob(pattern)} <= held


def test_a_missing_program_skips_a_test_but_fails_a_complete_run(tmp_path):
    def outcome(*options):
        command = ["pytest", "-q", "-p", "no:cacheprovider", TESTS / "test_cuda_build.py", *options]
        bare = os.environ | {"PATH": str(tmp_path)}
        finished = subprocess.run([sys.executable, "-m", *command], env=bare, capture_output=True)
        return finished.returncode, b"needs nvcc on PATH" in finished.stdout

    assert outcome() == (0, True)
    assert outcome("--complete") == (1, True)
