"""`with_faults.py PYTHON ARGUMENT...` is the handwire command, after that Python has run."""

import itertools
import os
import sys
import time

from handwire import HandwireError, Result, Tracker, cli


def before_each_frame(action):
    """But for the one that prepares a tracker."""
    process = Tracker.process_batch

    def wrapped(tracker, frames):
        for frame in frames:
            action(frame)
        return process(tracker, frames)

    Tracker.prepare = lambda tracker, frame: (process(tracker, [frame]), tracker.reset())[0][0]
    Tracker.process_batch = wrapped


def throw(error):
    raise error


tools = (before_each_frame, throw, itertools, os, time, HandwireError, Result)
exec(sys.argv.pop(1), {tool.__name__: tool for tool in tools})
cli.main()
