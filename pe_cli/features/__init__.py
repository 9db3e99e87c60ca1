"""Maps from observations to features."""
