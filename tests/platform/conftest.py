from pathlib import Path

import pytest

import sonder


@pytest.fixture
def own_code(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    import own_code

    return own_code


@pytest.fixture(scope="session")
def door_run(tmp_path_factory, local_ray):
    """The main job, shortened: `perspective` on assistive-1 beside a selfish learner."""
    out = tmp_path_factory.mktemp("door") / "run"
    return sonder.train(
        "assistive-1", out=out, rounds=250_000, seat_rounds=30_000, baseline=True, progress=False
    )
