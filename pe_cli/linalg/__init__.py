"""Linear algebra that knows nothing of reinforcement learning."""
