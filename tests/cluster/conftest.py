import tarfile
from pathlib import Path

import pytest

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Unpacks a run that Sonder 0.1.0 stored."""
    monkeypatch.syspath_prepend(DATA)

    def unpack(name):
        with tarfile.open(DATA / "format-1" / f"{name}.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
        return tmp_path / name

    return unpack
