"""Text and pictures that show people how a model does."""
