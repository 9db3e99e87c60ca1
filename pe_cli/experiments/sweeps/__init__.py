"""Many runs: a grid of cells, the places to run them, and one table of results."""
