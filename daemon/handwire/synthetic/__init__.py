"""The procedural hand and its renderer."""
