"""Frames, lenses, ground, pose history and geolocation."""
