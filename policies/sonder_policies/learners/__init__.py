"""Learners: each is one algorithm, with its own buffer, loss and schedule."""
