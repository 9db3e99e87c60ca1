"""The algorithms, and the problem that they solve."""
