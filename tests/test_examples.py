import functools
import http.server
import os
import shutil
import subprocess
import sys
import threading

import pytest

from helpers import ROOT

EXAMPLES = ROOT / "clients/examples"
ALL = ["--every-frame", "--wait-for", 1]


def example(name, *arguments, **options):
    command = [sys.executable, EXAMPLES / name, *map(str, arguments)]
    return subprocess.check_output(command, text=True, timeout=100, **options)


def test_print_hands(serve, endpoint):
    serve("generated:2", *ALL)
    lines = example("print_hands.py", endpoint).splitlines()
    assert [line.split(" (")[0] for line in lines] == ["0 left", "0 right", "1 left", "1 right"]


@pytest.mark.skipif(
    not all(map(shutil.which, ("Xvfb", "xdotool"))), reason="needs Xvfb and xdotool"
)
@pytest.mark.parametrize(("frames", "has_pinched"), [(12, False), (75, True)])
def test_the_pointer_follows_the_hand_and_only_a_pinch_clicks(
    serve, endpoint, tmp_path, frames, has_pinched
):
    # A wrapper notes each call on its way to the real program.
    wrapper = f'#!/bin/sh\necho "$1" >> {tmp_path}/calls\nexec {shutil.which("xdotool")} "$@"'
    (tmp_path / "xdotool").write_text(wrapper)
    (tmp_path / "xdotool").chmod(0o755)
    command = ["Xvfb", "-displayfd", "1", "-noreset", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as screen:
        try:
            environment = os.environ | {"DISPLAY": f":{screen.stdout.readline().strip()}"}
            environment["PATH"] = f"{tmp_path}:{environment['PATH']}"
            where = functools.partial(subprocess.check_output, ["xdotool", "getmouselocation"])
            before = where(env=environment)
            serve(f"generated:{frames}", *ALL)
            example("pinch_pointer.py", endpoint, env=environment)
            assert where(env=environment) != before
            assert ("mousedown" in (tmp_path / "calls").read_text()) == has_pinched
        finally:
            screen.terminate()


def test_a_plain_web_page_of_another_origin(page, view, serve, start, endpoint):
    service = serve("generated:", "--speed", 0.2)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=EXAMPLES)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        origin = f"http://localhost:{server.server_port}"
        address = view("--allow-origin", origin)
        for given, shown in [
            ("", "the whole address"),
            (view(), "--allow-origin"),
            (f"{address}x", "from an earlier start"),
            (address, "left at"),
        ]:
            page.goto(f"{origin}/page.html#{given}")
            page.wait_for_selector(f"#hands:has-text('{shown}')")
        service.terminate()
        page.wait_for_selector("#hands:has-text('No hands: stopped')")
        start("serve", "generated-depth:", "--bind", endpoint, "--speed", 0.2)
        page.wait_for_selector("#event:not(:empty)")
        server.shutdown()
