"""Flights on the wall clock, with the real service as a process of its own."""
