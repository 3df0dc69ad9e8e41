"""Recordings: a service's messages in an MCAP file. `docs/recording.md` has the format."""

PROFILE = "handwire"  # also the name of the metadata record
VERSION = 1
