"""Lens and mount calibration from photos and recordings."""
