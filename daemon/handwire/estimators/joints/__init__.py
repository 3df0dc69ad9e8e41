"""21 joints from a colour picture: a palm detector, a landmark network, and their crops."""
