"""Forwards hands to TouchDesigner, Max or Unity. Usage: osc.py PORT [ENDPOINT]

It needs `pip install python-osc`. For each side it sends /hands/SIDE/present (0 or 1) and /centre
(0 to 1 across and down); with depth also /pinch, /grab and /joints (x, y, z of each, in metres).
"""

import sys

from pythonosc.udp_client import SimpleUDPClient

from handwire_client import Client

osc = SimpleUDPClient("127.0.0.1", int(sys.argv[1]))
with Client(*sys.argv[2:], latest=True) as client:
    for result in client:
        for side, hand in (("left", result.left), ("right", result.right)):
            osc.send_message(f"/hands/{side}/present", int(hand is not None))
            if hand:
                x, y = hand.centre
                osc.send_message(f"/hands/{side}/centre", [x / result.width, y / result.height])
            if hand and hand.pinch is not None:
                osc.send_message(f"/hands/{side}/pinch", hand.pinch)
                osc.send_message(f"/hands/{side}/grab", hand.grab)
                osc.send_message(f"/hands/{side}/joints", hand.joints.ravel().tolist())
