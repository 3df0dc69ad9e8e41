"""Moves the pointer with your right hand before a webcam. Pinch to click, or to drag.

Usage: pinch_pointer.py [ENDPOINT]. It works the pointer with xdotool, so on X11.
"""

import subprocess
import sys

import numpy as np

from handwire_client import Client, Event

REACH = 0.6  # of the picture, which covers the whole screen
BUTTON = {"pinch_start": "mousedown", "pinch_end": "mouseup"}


def xdotool(*words):
    return subprocess.check_output(["xdotool", *map(str, words)], text=True)


screen = np.array(xdotool("getdisplaygeometry").split(), int)
with Client(*sys.argv[1:], latest=True) as client:
    try:
        for news in client.events(with_results=True):
            if isinstance(news, Event):
                if news.side == "right" and news.type in BUTTON:
                    xdotool(BUTTON[news.type], 1)
            elif news.right:
                # The palm stays put while the fingers pinch.
                offset = np.divide(news.right.centre, (news.width, news.height)) - 0.5
                offset[0] *= -1 if news.view == "facing" else 1
                xdotool("mousemove", *(np.clip(offset / REACH + 0.5, 0, 1) * screen).astype(int))
    finally:
        xdotool("mouseup", 1)
