"""Tabular Q-learning, and the ways in which agents merge what they have learned."""
