"""Geolocate in a plain video, given the log of the aircraft that filmed it."""
