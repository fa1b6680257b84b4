"""Benchmarks: our figures beside the peers', in one run."""
