"""The service: capture threads, ring buffers, workers and the publisher."""
