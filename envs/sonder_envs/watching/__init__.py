"""Rollouts from an environment that another library steps."""
