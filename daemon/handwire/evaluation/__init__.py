"""Scores results against labels, and draws them."""
