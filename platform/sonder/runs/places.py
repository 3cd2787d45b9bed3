"""The place of a run folder on the disk: making a new one, and checking a stranger's."""

import itertools
import os
import re
from datetime import datetime
from pathlib import Path

from sonder.runs.storage import link_in_job, local_path
from sonder_envs.errors import InputError
from sonder_envs.writing import chosen_by_user, writing_to


def make_folder(out: str | os.PathLike[str] | None, label: str) -> Path:
    with chosen_by_user(), writing_to(out or "runs"):
        path = _fresh_folder(label) if out is None else local_path(out)
        path.mkdir(parents=True, exist_ok=True)
        link_in_job(out or path)
    return path


def _fresh_folder(label: str) -> Path:
    name = re.sub(r"[^\w.-]+", "-", label).strip(".-")[:80]
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in itertools.count(1):
        path = local_path(Path("runs", stem if attempt == 1 else f"{stem}-{attempt}"))
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return path


def refuse_links(path: Path) -> None:
    """Through a link, a stranger's folder could have any of the user's files written to."""
    root = path.resolve()
    for parent, folders, files in os.walk(root):
        for link in filter(Path.is_symlink, (Path(parent, name) for name in (*folders, *files))):
            if not Path(os.path.realpath(link)).is_relative_to(root):
                raise InputError(f"{link} links to a place outside the run; replace it by a copy")
