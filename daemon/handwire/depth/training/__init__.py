"""Trains the detector, the SIP forest and the cascade."""
