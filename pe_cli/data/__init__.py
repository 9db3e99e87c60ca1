"""From files to validated transitions."""
