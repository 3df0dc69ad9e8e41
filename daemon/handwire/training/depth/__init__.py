"""Trains pose models."""
