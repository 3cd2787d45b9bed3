"""The commands that fill a run folder: train, cooperate, sweep, reproduce and resume."""
