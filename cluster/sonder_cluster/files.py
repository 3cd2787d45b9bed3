"""The names of a run folder's files."""

from sonder_envs.writing import write_atomically as write_atomically

CONFIG, SUMMARY = "config.json", "summary.json"
CHECKPOINTS, TENSORBOARD = "checkpoints", "tensorboard"
RAY_LOG, ERROR = "ray.log", "error.txt"
