"""What persists between frames: movers, the subject and the camera's own errors."""
