"""Measuring what an agent values from its moves, and saying when they cannot tell."""
