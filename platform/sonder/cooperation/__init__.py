"""Cooperative Q-learning runs: their scenarios, config, work and results."""
