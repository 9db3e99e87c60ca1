"""A better policy from logs, by least-squares policy iteration."""
