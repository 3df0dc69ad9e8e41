"""Pinch with the right hand to take hold of the pointer, and move it. It needs depth.

Usage: pinch_pointer.py [ENDPOINT]. It moves the pointer with xdotool, so on X11.
"""

import subprocess
import sys

from handwire_client import Client

PIXELS_PER_M = 6000
GRIP, RELEASE = 0.8, 0.6  # apart, so that a pinch near one of them does not flicker

held_at = None
with Client(*sys.argv[1:], latest=True) as client:
    for result in client:
        hand = result.right
        if not hand or not hand.palm or hand.pinch < (GRIP if held_at is None else RELEASE):
            held_at = None
            continue
        place = (hand.palm.position[:2] * PIXELS_PER_M).round().astype(int)
        if held_at is not None:
            subprocess.run(["xdotool", "mousemove_relative", "--", *map(str, place - held_at)])
        held_at = place
