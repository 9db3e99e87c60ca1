"""Methods that take the rows as they come."""
