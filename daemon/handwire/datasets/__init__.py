"""Labelled data and the metrics that score against it."""
