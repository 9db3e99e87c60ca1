"""What a policy is worth, and how far to trust that."""
