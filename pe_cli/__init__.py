"""Linear policy evaluation from trajectories."""

__version__ = "0.1.0"
