"""The same checks in Chromium and in Firefox, with a person who faces the stand-in webcam.

Playwright cannot drive the Firefox of a distribution, so Selenium does.
"""

import shutil
import time
from itertools import islice

import cv2
import numpy as np
import pytest

from cameras.webcam import StandInWebcam
from handwire import open_source
from handwire_client import Client
from helpers import eventually

PHONE = (375, 667)
# Where each label is drawn, in shares of the canvas, and how high its letters are in CSS pixels.
WATCH_LABELS = """() => {
    const pen = picture.getContext("2d"), draw = pen.fillText.bind(pen);
    window.labels = {};
    pen.fillText = (text, x, y) => {
        const { width, height, clientWidth, clientHeight } = picture;
        const zoom = Math.min(clientWidth / width, clientHeight / height);
        const pixels = zoom * parseFloat(pen.font.match(/[0-9.]+px/)[0]);
        const isPlain = pen.getTransform().isIdentity;
        labels[text.split(" ")[0]] = { x: x / width, pixels, isPlain };
        draw(text, x, y);
    };
}"""

COLOURED_IN_3D = """() => {
    const { data } = space.getContext("2d").getImageData(0, 0, space.width, space.height);
    return data.filter((red, i) => i % 4 === 0 && red > data[i + 2] + 80).length;
}"""


class Firefox:
    """The few calls of Playwright's page that these tests make."""

    def __init__(self):
        from selenium import webdriver

        options = webdriver.FirefoxOptions()
        options.binary_location, options.enable_bidi = shutil.which("firefox-esr"), True
        options.add_argument("-headless")
        options.set_preference("network.dns.disabled", True)  # it has nobody else to call
        service = webdriver.FirefoxService(shutil.which("geckodriver"))
        self.driver, self.faults = webdriver.Firefox(options, service), []
        self.driver.script.add_javascript_error_handler(self.faults.append)
        self.goto, self.reload = self.driver.get, self.driver.refresh

    def evaluate(self, function):
        return self.driver.execute_script(f"return ({function})()")

    def click(self, selector):
        self.driver.find_element("css selector", selector).click()

    def select_option(self, selector, value):
        self.click(f"{selector} option[value='{value}']")

    def set_viewport_size(self, size):
        context = self.driver.current_window_handle
        self.driver.browsing_context.set_viewport(context=context, viewport=size)


@pytest.fixture(
    params=[
        "chromium",
        pytest.param("firefox", marks=pytest.mark.needs("firefox-esr", "geckodriver")),
    ]
)
def tab(request):
    if request.param == "chromium":
        yield request.getfixturevalue("page")
        return
    firefox = Firefox()
    with firefox.driver:
        yield firefox
    assert firefox.faults == []


def text_of(tab, selector):
    return tab.evaluate(f'() => document.querySelector("{selector}")?.textContent ?? ""')


def test_a_facing_webcam_is_a_mirror_that_reads_on_a_phone_and_survives_a_reload(
    tab, serve, view, endpoint, data, tmp_path
):
    bgr = next(f.color for f in open_source(data / "signing/milk.mkv").frames() if f.index == 30)
    camera = StandInWebcam(bgr, tmp_path)
    camera.plug()
    cv2.imwrite(str(tmp_path / "aside.png"), cv2.rotate(bgr, cv2.ROTATE_90_COUNTERCLOCKWISE))
    (tmp_path / "s.toml").write_text(
        "publish_frames = true\nloop = true\n"
        "[streams.aside]\nsource = 'aside.png'\nfps = 2\nrotate = 90\n"
        "[streams.me]\nsource = '97,640x480,10fps'"
    )
    serve("--config", tmp_path / "s.toml", env=camera.environment)
    with Client(endpoint, streams=["me"], timeout_s=60) as client:
        result = next(each for each in islice(client, 50) if each.right)
    right_x = result.right.centre[0] / 640

    def label_moves_to(x):
        tab.evaluate(WATCH_LABELS)
        eventually(lambda: abs(tab.evaluate("() => labels.Right?.x ?? 9") - x) < 0.03, 60)

    tab.set_viewport_size(dict(zip(("width", "height"), PHONE, strict=True)))
    tab.goto(view())
    assert abs(1 - 2 * right_x) > 0.1
    label_moves_to(right_x)  # a file is turned upright, but not mirrored
    tab.select_option("#streams", "me")
    label_moves_to(1 - right_x)
    label = tab.evaluate("() => labels.Right")
    assert label["isPlain"] and label["pixels"] >= 12
    assert tab.evaluate("() => document.documentElement.scrollWidth") <= PHONE[0]
    assert "%" in text_of(tab, ".hand.right [data-key=contact] output")
    assert "m away" in text_of(tab, ".hand.right .facts")
    assert tab.evaluate(COLOURED_IN_3D) > 100

    tab.click("#mirror")
    label_moves_to(right_x)
    tab.reload()
    eventually(lambda: tab.evaluate("() => streams.value") == "me")
    label_moves_to(right_x)

    camera.image = np.full_like(bgr, 128)
    camera.plug()
    eventually(lambda: text_of(tab, ".hand.right .facts") == "not in view")
    time.sleep(2)  # a hand that is away for under half a second causes no event
    camera.image = bgr
    camera.plug()
    eventually(lambda: "right · " in text_of(tab, "#events"))
