"""The algorithms, and the one loop that runs them."""
