"""RLlib's module and learner classes, round the plain networks and updates."""
