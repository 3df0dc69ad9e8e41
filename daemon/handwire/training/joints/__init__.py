"""Trains the networks that find joints in colour. It needs the `train` extra."""
