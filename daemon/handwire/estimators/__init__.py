"""Finds hands in one frame. `table.py` lists the estimators."""
