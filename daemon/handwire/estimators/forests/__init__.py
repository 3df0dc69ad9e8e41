"""Hand masks from colour, by the segmentation paper's forests."""
