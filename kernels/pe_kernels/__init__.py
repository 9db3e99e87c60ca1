"""Compiled arithmetic on arrays. Nothing here knows of files, flags or pe_cli."""
