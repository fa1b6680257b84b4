"""Record, read, replay and report flights."""
