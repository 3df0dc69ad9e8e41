"""Plots how much each hand moved in one stream, as a rehabilitation study would.

python hand_use.py use.png [ENDPOINT] &
handwire replay day.mcap --every-frame --wait-for 1 --speed 0
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from handwire_client import Client

MOVING = 0.05  # frame widths a second
LONGEST_STEP_S = 1.0  # a longer gap in the recording counts for neither hand

times_s, is_moving = [], []
with Client(*sys.argv[2:]) as client:
    for result in client:
        speeds = [np.hypot(*hand.velocity) if hand else 0 for hand in (result.left, result.right)]
        times_s.append(result.time)
        is_moving.append(np.array(speeds) > MOVING * result.width)

steps_s = np.diff(times_s, prepend=times_s[0])
used_s = np.cumsum(np.array(is_moving).T * steps_s * (steps_s <= LONGEST_STEP_S), axis=1)
figure = Figure(figsize=(7, 4), layout="constrained")
axes = figure.subplots(subplot_kw={"xlabel": "Minutes", "ylabel": "Seconds in motion so far"})
for side, color, seconds in zip(("left", "right"), ("#56b4e9", "#e69f00"), used_s, strict=True):
    axes.plot((np.array(times_s) - times_s[0]) / 60, seconds, color, label=side)
    print(f"{side}: {seconds[-1]:.1f} s")
axes.legend()
figure.savefig(sys.argv[1])
