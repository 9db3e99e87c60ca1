"""What `pe improve` finds, by true values, and beside its peers."""
