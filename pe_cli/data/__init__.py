"""Validated episodes, whatever they were read from."""
