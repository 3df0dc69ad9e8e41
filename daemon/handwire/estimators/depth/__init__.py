"""Joints from depth."""
