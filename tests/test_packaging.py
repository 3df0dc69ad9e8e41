import os
import subprocess
import sys

from helpers import ROOT


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    site = tmp_path / "site"
    install = ["pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--target", site]
    subprocess.run([sys.executable, "-m", *install, ROOT], check=True)
    for pattern in ("*.cu", "*.npz", "NOTICE"):
        wanted = {
            path.name for top in ("daemon", "kernels") for path in (ROOT / top).rglob(pattern)
        }
        assert {path.name for path in site.rglob(pattern)} == wanted != set()

    script = (
        "import handwire, numpy\n"
        "with handwire.Tracker(backend='cpu') as tracker:\n"
        "    print(handwire.__file__, tracker.process(numpy.zeros((9, 9, 3), 'u1')).hands)"
    )
    environment = {**os.environ, "PYTHONPATH": str(site)}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert printed.decode().split() == [str(site / "handwire/__init__.py"), "[]"]
