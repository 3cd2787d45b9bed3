"""Experience as batches, and the replays that keep it."""
