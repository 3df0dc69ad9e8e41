"""Trains and calibrates colour models."""
