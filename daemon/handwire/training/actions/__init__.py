"""Trains the gesture and contact classifiers, and learns a user's own poses."""
