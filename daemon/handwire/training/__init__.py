"""All that fits a model, calibration included. Nothing that serves imports it."""
