"""Measuring accuracy on held-out events, reporting it, and searching for better settings."""
