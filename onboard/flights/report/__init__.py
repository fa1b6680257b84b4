"""The flight report: one HTML file with a map, a timeline and plots."""
