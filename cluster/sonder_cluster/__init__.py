"""Ray: starting it, RLlib training, tabular actors, checkpoints and events."""
