"""Real servers, the real SDK and stand-in devices, for the live sources."""
