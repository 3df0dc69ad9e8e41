"""`view`: a subscriber that serves the page in `web/`, and its feed."""
