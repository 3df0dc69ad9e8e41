"""Where programs find the containers that they hand to `draw_landmarks`."""
