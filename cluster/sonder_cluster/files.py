"""The names of a run folder's files."""

CONFIG, SUMMARY = "config.json", "summary.json"
CHECKPOINTS, TENSORBOARD = "checkpoints", "tensorboard"
RAY_LOG, ERROR = "ray.log", "error.txt"
