"""Left and right hand masks from first-person colour frames."""
