"""The files of a run folder: their names, and writing one whole or not at all."""

import os
from pathlib import Path

CONFIG, SUMMARY = "config.json", "summary.json"
CHECKPOINTS, TENSORBOARD = "checkpoints", "tensorboard"
RAY_LOG, ERROR = "ray.log", "error.txt"


def write_atomically(path: Path, *parts: bytes | str) -> None:
    partial = path.with_name(f".{path.name}.partial")
    # In a stranger's folder, it could be a link to any file of the user's.
    partial.unlink(missing_ok=True)
    try:
        with partial.open("xb") as file:
            file.writelines(part.encode() if isinstance(part, str) else part for part in parts)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
