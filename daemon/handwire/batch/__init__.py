"""`process`: every frame of many sources, to files."""
