"""The problem that every solver works on."""
