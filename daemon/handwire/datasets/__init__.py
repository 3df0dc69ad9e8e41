"""Reads labelled data."""
