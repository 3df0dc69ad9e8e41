"""3D joints from depth frames."""
