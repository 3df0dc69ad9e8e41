"""What guards against wrong kernels: known answers, and a cache that notices edits."""

import os
import subprocess
import sys

import pytest

from handwire import cold_start
from handwire_kernels.jit import is_compiled
from handwire_kernels.known_answers import FAMILIES, checksum


@pytest.mark.parametrize("family", FAMILIES)
def test_both_back_ends_give_the_known_answers(backend, family):
    solve, right = FAMILIES[family]
    assert checksum(backend, solve) == right


def test_a_second_process_waits_for_a_kernel_that_the_first_is_compiling(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import pathlib, time\nfrom numba.extending import overload\n"
        "from handwire_kernels.jit import jit\n"
        "def part(): pass\n"
        "@overload(part)\n"
        "def _():\n"
        "    print('compiling')\n"
        "    while not pathlib.Path('second').exists(): time.sleep(0.05)\n"
        "    time.sleep(0.5)\n"
        "    return lambda: 7\n"
        "@jit\ndef answer(): return part()"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    options = {"cwd": tmp_path, "env": environment, "text": True}
    python = [sys.executable, "-B", "-u", "-c"]
    first = [*python, "import slow; print(slow.answer())"]
    second = [*python, "import slow; open('second', 'w'); print(slow.answer())"]
    with subprocess.Popen(first, stdout=subprocess.PIPE, **options) as compiling:
        assert compiling.stdout.readline() == "compiling\n"
        assert subprocess.check_output(second, **options) == "7\n"
        assert compiling.stdout.read().endswith("7\n")


def test_the_rehearsals_of_a_cold_start_still_reach_their_kernels():
    for _, module, rehearse in cold_start.TASKS.values():
        rehearse()
        assert is_compiled(module)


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
