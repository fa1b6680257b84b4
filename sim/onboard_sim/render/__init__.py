"""Draws the world as a camera sees it. Pixels are packed BGRA words until the sensor reads them."""
