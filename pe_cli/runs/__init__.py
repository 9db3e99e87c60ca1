"""The driver loop, scoring, run folders, sweeps and plots."""
