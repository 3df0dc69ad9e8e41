"""In a real browser."""

import http.client
import os
import subprocess
import sys
import time
from contextlib import closing
from urllib.parse import urlsplit

import cv2
import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

from cameras.webcam import StandInWebcam
from handwire.models.store import load_model
from handwire_client import Client, Pusher
from helpers import eventually

expect.set_options(timeout=90_000)
CHECKS = np.array([(255, 0, 0), (255, 255, 120)], np.uint8)  # plain gloves are found anyway
MASKS_ALONE = ["--estimate", "masks", "--view", "worn"]  # joints would find these gloves
COLOR_AT = """([id, x, y]) => {
    const canvas = document.getElementById(id);
    const pen = canvas.getContext("2d");
    return [...pen.getImageData(x * canvas.width, y * canvas.height, 1, 1).data];
}"""


def inside(labels, value):
    """A place well inside that label, in shares of the picture."""
    depth = cv2.distanceTransform(np.pad(labels == value, 1).view(np.uint8), cv2.DIST_L2, 3)
    y, x = np.unravel_index(depth.argmax(), depth.shape)
    return float(x / labels.shape[1]), float(y / labels.shape[0])


def test_the_page_follows_a_stream_through_every_state(
    page, view, serve, endpoint, scene, tmp_path
):
    name = "<img src=x onerror=alert(1)>"
    (tmp_path / "s.toml").write_text(f"[streams.'{name}']\nsource = 'push:cam'")
    page.goto(view())
    expect(page.locator("#trouble-title")).to_have_text("Service gone")
    service = serve("--config", tmp_path / "s.toml", "--publish-frames")
    expect(page.locator("#trouble-title")).to_have_text("No camera")
    expect(page.locator("#streams")).to_have_text(name)

    bgr, depth_mm, labels = scene.render(0.0)
    with Pusher("cam", endpoint) as pusher:

        def show(*images):
            before = page.get_attribute("#picture", "data-frame")
            pusher.push(*images, intrinsics=(380, 380, 319.5, 179.5))
            eventually(lambda: page.get_attribute("#picture", "data-frame") != before)

        eventually(lambda: show(bgr, depth_mm) or page.text_content("#state") == "Live")
        show(bgr, depth_mm)
        left, right = (
            page.evaluate(COLOR_AT, ["picture", *inside(labels, side)]) for side in (1, 2)
        )
        assert left[2] - left[0] > 30 and right[0] - right[2] > 120
        expect(page.locator(".hand.left [data-key=pinch] output")).to_contain_text("%")
        before = page.evaluate("space.toDataURL()")
        page.press("#space", "ArrowLeft")
        assert page.evaluate("space.toDataURL()") != before

        show(np.zeros_like(bgr))  # the overlay goes with its own frame
        assert max(page.evaluate(COLOR_AT, ["picture", *inside(labels, 1)])[:3]) < 9
        expect(page.locator(".hand.left [data-key=pinch] output")).to_have_text("–")  # noqa: RUF001

        # A page that was busy shows the newest frame next, not those that it missed.
        page.evaluate(
            "window.seen = []; new MutationObserver(() => seen.push(picture.dataset.frame))"
            ".observe(picture, {attributeFilter: ['data-frame']})"
        )
        page.evaluate(
            "setTimeout(() => { const end = Date.now() + 3000; while (Date.now() < end); })"
        )
        for _ in range(20):
            pusher.push(bgr)
            time.sleep(0.03)
    page.wait_for_timeout(500)
    assert 1 <= len(eventually(lambda: page.evaluate("seen"))) < 8
    service.kill()
    expect(page.locator("#trouble-title")).to_have_text("Service gone")


def test_with_images_off_the_hands_are_drawn_alone(page, view, serve, scene):
    serve("generated:", "--speed", 0.1, *MASKS_ALONE)
    page.goto(view())
    expect(page.locator("#no-images")).to_contain_text("--publish-frames")
    expect(page.locator("#calibrate")).to_be_disabled()
    page.wait_for_selector("#picture[data-frame]")
    assert max(page.evaluate(COLOR_AT, ["picture", 0.5, 0.05])[:3]) < 20
    assert page.evaluate(COLOR_AT, ["picture", *inside(scene.color(0.3)[1], 2)])[0] > 100


def paint(page, labels, sides=("left", "right")):
    expect(page.locator("#guide")).to_contain_text("Draw a stroke")
    box = page.locator("#canvas").bounding_box()
    strokes = [(sides[0], inside(labels, 1), 0.01), (sides[1], inside(labels, 2), 0.01)]
    for brush, (x, y), length in [*strokes, ("background", (0.05, 0.2), 0.9)]:
        expect(page.locator("#learn")).to_be_disabled()
        page.check(f"[value={brush}]")
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        page.mouse.down()
        page.mouse.move(box["x"] + (x + length) * box["width"], box["y"] + y * box["height"])
        page.mouse.up()


def saved_model(page):
    with page.expect_download() as download:
        page.click("#save")
    return download.value.path()


def test_a_webcams_user_is_led_through_calibration_and_loses_nothing(
    page, start, endpoint, control, scene, tmp_path
):
    bgr, labels = scene.color(0.0)
    squares = (np.indices(labels.shape) // 10).sum(axis=0) % 2
    bgr = np.where(labels[..., None] > 0, CHECKS[squares], bgr)
    camera = StandInWebcam(bgr, tmp_path)
    camera.plug()
    demo = start(
        "demo", "97,10fps", "--bind", endpoint, "--no-open", *MASKS_ALONE, env=camera.environment
    )
    page.goto(demo.stdout.readline().split()[-1])
    expect(page.locator("#advice")).to_contain_text("No hands found")
    page.click("#advice-calibrate")
    paint(page, labels)

    def learners():
        children = psutil.Process(demo.pid).children()
        return [each for each in children if "spawn_main" in " ".join(each.cmdline())]

    page.click("#learn")
    expect(page.locator("#learning-stage")).to_have_text("labelling")
    [learner] = learners()
    page.click("#cancel")
    eventually(lambda: not learner.is_running())
    expect(page.locator("#save")).to_be_disabled()

    page.click("#learn")
    page.wait_for_selector("#learning-bar[value]")
    page.keyboard.press("Escape")
    expect(page.locator("#save")).to_be_enabled()
    page.click("#calibrate")
    after = page.evaluate(COLOR_AT, ["canvas", *inside(labels, 2)])
    page.check("[value=before]")
    before = page.evaluate(COLOR_AT, ["canvas", *inside(labels, 2)])
    assert after[0] > before[0] + 40 and before[0] < before[2]  # an orange mask on a blue glove
    model = saved_model(page)
    assert load_model(model).is_calibrated

    page.click("#canvas")  # a stray click
    page.click("#freeze")
    camera.unplug()
    expect(page.locator("#guide")).to_contain_text("That did not work")
    camera.plug()
    assert saved_model(page).read_bytes() == model.read_bytes()
    page.click("#apply")
    expect(page.locator("#in-use")).to_have_text("the new model")
    expect(page.locator("#model")).to_have_text(control.streams()["video97"]["models"]["color"])
    expect(page.locator("#advice")).to_be_hidden()
    expect(page.locator(".hand.away")).to_have_count(0)
    page.click("#restore")
    expect(page.locator("#model")).to_have_text("shipped")
    expect(page.locator(".hand.away")).to_have_count(2)
    expect(page.locator("#apply")).to_be_enabled()


def test_two_tabs_calibrate_their_own_streams_and_a_mirror_is_obeyed(
    page, browser, view, serve, endpoint, control, scene, tmp_path
):
    bgr, labels = scene.color(0.0)
    cv2.imwrite(str(tmp_path / "selfie.png"), bgr)
    cv2.imwrite(str(tmp_path / "wall.png"), np.full((90, 90, 3), 200, np.uint8))
    (tmp_path / "s.toml").write_text(
        "loop = true\nfps = 10\npublish_frames = true\n[streams.selfie]\nsource = 'selfie.png'\n"
        "mirrored = true\n[streams.wall]\nsource = 'wall.png'"
    )
    serve("--config", tmp_path / "s.toml")
    address = view()
    page.goto(address)
    expect(page.locator("#mirror")).to_be_checked()
    page.uncheck("#mirror")  # so strokes have to be turned back
    page.click("#calibrate")
    paint(page, labels[:, ::-1], sides=("right", "left"))
    with closing(browser.new_page()) as other:
        other.goto(address)
        other.select_option("#streams", "wall")
        other.click("#calibrate")
        expect(other.locator("#guide")).to_contain_text("Draw a stroke")
    page.click("#learn")
    page.click("#apply")
    expect(page.locator("#in-use")).to_have_text("the new model")
    assert control.streams()["wall"]["models"]["color"] == "shipped"
    with Client(endpoint, streams=["selfie"], timeout_s=30) as client:
        result = client.receive()
    assert result.right.centre[0] < result.left.centre[0]


def test_the_page_says_how_each_stream_ended_and_shows_none_under_anothers_name(
    page, view, serve, endpoint, control, dataset
):
    address = view()
    page.goto(address)
    (dataset / "frames/2.png").write_text("junk")
    service = serve(
        "generated-both:", "generated:1", dataset / "frames", "--publish-frames", "--speed", 0.2
    )
    # A stream that is still starting would rightly show its own picture.
    eventually(
        lambda: {each["state"] for each in control.streams().values()} >= {"ended", "failed"}
    )
    for other, title in (("generated", "Ended"), ("frames", "Failed")):
        page.select_option("#streams", "generated-both")
        expect(page.locator(".hand.away")).to_have_count(0)
        page.select_option("#streams", other)
        expect(page.locator("#trouble-title")).to_have_text(title)
        expect(page.locator(".hand.away")).to_have_count(2)
        for canvas in ("picture", "depth"):
            assert max(page.evaluate(COLOR_AT, [canvas, 0.3, 0.8])[:3]) < 20
    service.terminate()
    expect(page.locator("#model")).to_have_text("–")  # noqa: RUF001
    expect(page.locator("#trouble-text")).to_contain_text("2.png")
    page.select_option("#streams", "generated")
    expect(page.locator("#trouble-title")).to_have_text("Ended")
    service.wait()

    service = serve("generated:")
    expect(page.locator("#state")).to_have_text("Live")
    service.terminate()
    expect(page.locator("#trouble-title")).to_have_text("Service stopped")
    service.wait()
    serve("generated:20").wait()
    page.wait_for_timeout(1200)
    assert page.text_content("#trouble-title") == "Ended"

    for token, cause in (("", "is missing"), ("old", "from an earlier start")):
        page.goto(f"{address.partition('#')[0]}#{token}")
        expect(page.locator("#trouble-text")).to_contain_text(cause)
        assert page.text_content("#trouble-title") == "Refused"


def test_the_page_teaches_a_gesture_and_logs_its_event(page, view, serve, scene, tmp_path):
    cv2.imwrite(str(tmp_path / "held.png"), scene.color(1.0)[0])
    (tmp_path / "s.toml").write_text("loop = true\nfps = 10\n[streams.a]\nsource = 'held.png'")
    serve("--config", tmp_path / "s.toml")
    page.goto(view())
    expect(page.locator("#state")).to_have_text("Live")
    page.fill("#teach-name", "<b>claw")
    page.click("#teach-go")
    expect(page.locator("#events")).to_contain_text("gesture start · <b>claw")
    with page.expect_download() as download:
        page.click("#teach-save")
    assert load_model(download.value.path()).names == ("<b>claw",)


def test_each_hand_has_a_card_of_its_own(page, view):
    page.goto(view())
    hands = [{"id": 7, "side": "right"}, {"id": 3, "side": "right"}]
    script = """async (hands) => {
        (await import("./cards.js")).showHands({ hands });
        return [...document.querySelectorAll(".facts")].map((each) => each.textContent);
    }"""
    assert page.evaluate(script, hands) == ["not in view", "id 3", "id 7"]


def test_demo_loops_a_file_and_takes_the_options_that_it_needs(start, endpoint, scene, tmp_path):
    cv2.imwrite(str(tmp_path / "depth.png"), scene.render(0.0)[1])
    options = ["--bind", endpoint, "--no-open", "--intrinsics", "380,380,319.5,179.5"]
    start("demo", tmp_path / "depth.png", *options)
    with Client(endpoint, timeout_s=60) as client:
        first, second = client.receive(), client.receive()
    assert (len(second.hands), second.frame > first.frame, second.time > first.time) == (2, 1, 1)


def answer(address, method, path, **headers):
    connection = http.client.HTTPConnection(urlsplit(address).netloc)
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    upgrade["Sec-WebSocket-Key"] = "A" * 22 + "=="
    connection.request(method, path, headers=headers | (upgrade if "feed" in path else {}))
    status = connection.getresponse().status
    connection.close()
    return status


def test_other_sites_cannot_read_or_control(view):
    guest = "http://localhost:8000"
    address = view("--allow-origin", guest)
    own, token = address.split("/#")
    feed, apply = f"/feed?token={token}", f"/calibration/apply?token={token}"
    assert (
        answer(address, "GET", feed, Origin=own)
        == answer(address, "GET", feed, Origin=guest)
        == 101
    )
    assert answer(address, "POST", apply, Origin=own) == 409  # admitted, with nothing to apply
    assert answer(address, "POST", f"/calibration/learn?token={token}") == 400
    refused = [
        answer(address, "GET", "/feed", Origin=own),
        answer(address, "GET", f"/admission?token={token}", Origin="http://other.example"),
        answer(address, "POST", f"/calibration/learn?token={token}", Origin=guest),
        answer(address, "POST", f"/calibration/restore?token={token}", Origin=guest),
        answer(address, "GET", "/feed?token=%C3%A9", Origin=own),
        answer(address, "GET", feed, Origin="http://other.example"),
        answer(address, "GET", feed, Origin="null"),
        answer(address, "GET", feed, Host="rebound.example"),
        answer(address, "GET", "/", Host="rebound.example"),
        answer(address, "POST", "/calibration/apply", Origin=own),
        answer(address, "POST", apply, Origin=guest),
    ]
    assert set(refused) == {403}
    assert answer(address, "GET", "/..%2fserver.py") == 404


@pytest.mark.skipif(os.getuid(), reason="only root can become another user")
def test_the_address_on_the_browsers_command_line_serves_no_other_user(start, endpoint, tmp_path):
    (tmp_path / "browser").write_text(
        f'#!/bin/sh\necho "$1" > {tmp_path}/a; mv {tmp_path}/a {tmp_path}/opened'
    )
    (tmp_path / "browser").chmod(0o755)
    environment = os.environ | {"DISPLAY": ":99", "BROWSER": str(tmp_path / "browser")}
    start("view", "--connect", endpoint, env=environment)
    eventually((tmp_path / "opened").exists)
    address = (tmp_path / "opened").read_text().strip()
    script = (
        "import http.client, os, sys, encodings.idna; os.setuid(int(sys.argv[1]))\n"
        f"link = http.client.HTTPConnection({urlsplit(address).netloc!r})\n"
        f"link.request('POST', '/calibration/apply?token={urlsplit(address).fragment}')\n"
        "print(link.getresponse().status)"
    )
    statuses = [
        subprocess.check_output([sys.executable, "-c", script, uid]) for uid in ("0", "65534")
    ]
    assert list(map(int, statuses)) == [409, 403]
