"""Errors, limits, threads, files and locks. Nothing here knows of reinforcement learning."""
