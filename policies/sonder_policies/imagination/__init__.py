"""Imaginations: how the learner turns another agent's view into one of its own."""
