"""Environments and policies whose true values are known, from rollouts or an exact model."""
