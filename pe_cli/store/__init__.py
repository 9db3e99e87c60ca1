"""Run folders, weights and checkpoints."""
