"""From files, arrays and frames to episodes."""
