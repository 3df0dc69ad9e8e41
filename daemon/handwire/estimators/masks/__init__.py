"""Hand masks from colour, by the mask network."""
