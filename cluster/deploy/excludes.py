"""Prints the Ray runtime environment that keeps a folder's runs out of a job's upload.

A run that a TOML or Python file names may be another agent's policy, so it goes along without its
checkpoints and logs. This file needs nothing but Python.
"""

import json
import os
import re
import sys
from pathlib import Path

NEVER_READ = ("checkpoints/", "tensorboard/", "report.html")


def is_run(folder: Path) -> bool:
    try:
        return {"command", "format"} <= json.loads((folder / "config.json").read_bytes()).keys()
    except (OSError, ValueError, AttributeError, RecursionError):
        return False


def excludes(top: Path) -> list[str]:
    """Patterns as in .gitignore."""
    runs, environments, texts = [], [], []
    for place, folders, files in os.walk(top):
        folder = Path(place)
        if folder != top and is_run(folder):
            runs.append(folder.relative_to(top))
            folders.clear()
        elif folder != top and "pyvenv.cfg" in files:
            environments.append(folder.relative_to(top))
            folders.clear()
        else:
            sources = [folder / name for name in files if name.endswith((".toml", ".py"))]
            texts += [file.read_text(errors="replace") for file in sources if file.is_file()]
    patterns, text = [pattern(folder) for folder in environments], "\n".join(texts)
    for run in runs:
        # A path's last parts are enough, as a file names it from its own folder.
        if re.search(rf"""["'/]{re.escape(run.name)}["'/]""", text):
            patterns += [f"{pattern(run)}**/{name}" for name in NEVER_READ]
        else:
            patterns.append(pattern(run))
    return sorted(patterns)


def pattern(folder: Path) -> str:
    return "/" + re.sub(r"[][*?\\]", r"\\\g<0>", folder.as_posix()) + "/"


if __name__ == "__main__":
    print(json.dumps({"excludes": excludes(Path(sys.argv[1]))}))
