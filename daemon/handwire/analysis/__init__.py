"""Turns tracked hands into what users ask about."""
