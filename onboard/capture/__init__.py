"""Cameras, and the ring buffer that they fill."""
