"""Pixels in, pixels out: camera motion, movers and correlation filters."""
