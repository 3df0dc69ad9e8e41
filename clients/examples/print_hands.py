"""Prints where each hand is. Usage: print_hands.py [ENDPOINT]"""

import sys

from handwire_client import Client

with Client(*sys.argv[1:]) as client:
    for result in client:
        for hand in result.hands:
            print(result.frame, hand.side, hand.centre)
