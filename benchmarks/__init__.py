"""Measurements. Run them all, or some by name, with `python -m benchmarks`."""
