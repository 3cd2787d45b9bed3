"""Reward inference: what another agent's moves were worth to it."""
