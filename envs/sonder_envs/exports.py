"""Making room for an export, so that it destroys nothing."""

import itertools
import logging
from pathlib import Path

logger = logging.getLogger(__name__)


def holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def make_room(path: Path, content: bytes) -> bytes:
    """Renames a file at `path` that holds anything else, and says so. Returns `content`."""
    if path.is_file() and not holds(path, content):
        earlier = path.read_bytes()
        names = (path.with_stem(f"{path.stem}.earlier-{number}") for number in itertools.count(1))
        kept = next(name for name in names if not name.exists() or holds(name, earlier))
        path.replace(kept)
        logger.warning("%s held something else, which is kept as %s.", path, kept.name)
    return content
