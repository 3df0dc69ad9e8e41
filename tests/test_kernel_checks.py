"""What guards against wrong kernels: known answers, and a cache that notices edits."""

import os
import subprocess
import sys

import pytest

from handwire_kernels.known_answers import FAMILIES, checksum


@pytest.mark.parametrize("family", FAMILIES)
def test_both_back_ends_give_the_known_answers(backend, family):
    solve, right = FAMILIES[family]
    assert checksum(backend, solve) == right


def test_the_cache_notices_an_edit_to_a_helper_or_a_constant(tmp_path):
    package = tmp_path / "handwire_example"
    package.mkdir()
    sources = {
        "__init__": "",
        "unrelated": "",
        "layout": "SIZE = 1",
        "helper": "from handwire_example import (\n layout,\n)\n"
        "from handwire_kernels.subroutine import subroutine\n"
        "@subroutine\ndef size(): return layout.SIZE * 10",
        "kernel": "from handwire_example.helper import size\n"
        "from handwire_kernels.jit import jit\n"
        "@jit\ndef answer(): return size()",
    }
    program = "from handwire_example.kernel import answer as a; print(a(), len(a.stats.cache_hits))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def answer_and_hits(**edits):
        for name, text in edits.items():
            (package / f"{name}.py").write_text(text)
        command = [sys.executable, "-B", "-c", program]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    assert answer_and_hits(**sources) == "10 0"
    assert answer_and_hits(unrelated="A = 1") == "10 1"
    assert answer_and_hits(layout="SIZE = 2") == "20 0"
    assert answer_and_hits(helper=sources["helper"].replace("10", "11")) == "22 0"
