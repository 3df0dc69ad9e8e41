import functools
import http.server
import os
import shutil
import socket
import subprocess
import sys
import threading

import cv2
import pytest
from pythonosc.osc_message import OscMessage

from helpers import ROOT, succeed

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
def test_only_a_pinch_moves_the_pointer(serve, endpoint, frames, has_pinched):
    command = ["Xvfb", "-displayfd", "1", "-noreset", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as screen:
        try:
            environment = os.environ | {"DISPLAY": f":{screen.stdout.readline().strip()}"}
            where = functools.partial(subprocess.check_output, ["xdotool", "getmouselocation"])
            before = where(env=environment)
            serve(f"generated-depth:{frames}", *ALL)
            example("pinch_pointer.py", endpoint, env=environment)
            assert (where(env=environment) != before) == has_pinched
        finally:
            screen.terminate()


def test_osc(serve, endpoint):
    serve("generated-depth:1", *ALL)
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(5)
        example("osc.py", receiver.getsockname()[1], endpoint)
        sent = {
            each.address: each.params
            for each in (OscMessage(receiver.recv(999)) for _ in range(10))
        }
    assert sent["/hands/left/centre"][0] < 0.5 < sent["/hands/right/centre"][0]
    assert (sent["/hands/left/present"], len(sent["/hands/right/joints"])) == ([1], 63)


def test_hand_use_tells_a_moving_hand_from_a_still_one(serve, start, endpoint, scene, tmp_path):
    (tmp_path / "day").mkdir()
    still = scene.color(0.0)[0]
    for index in range(20):
        still[:, 320:] = scene.color(index / 5)[0][:, 320:]
        cv2.imwrite(tmp_path / f"day/{index}.jpg", still)
    serve(tmp_path / "day", "--fps", 30, *ALL)
    succeed("record", tmp_path / "day.mcap", "--connect", endpoint)
    start("replay", tmp_path / "day.mcap", "--bind", f"{endpoint}2", *ALL, "--speed", 0)
    left, right = example("hand_use.py", tmp_path / "use.png", f"{endpoint}2").splitlines()
    assert float(left.split()[1]) <= 0.1 and float(right.split()[1]) >= 0.4
    assert cv2.imread(tmp_path / "use.png").std() > 0


def test_a_plain_web_page_of_another_origin(page, view, serve):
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
        server.shutdown()
