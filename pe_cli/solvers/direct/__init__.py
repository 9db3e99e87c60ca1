"""LSTD, which solves the equations themselves."""
