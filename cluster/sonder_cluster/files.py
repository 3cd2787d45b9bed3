"""Writing a file so that readers see the old one or the whole new one."""

import os
from pathlib import Path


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
