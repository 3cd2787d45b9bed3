"""`sonder.reproduce`: the studies that test a source's claims."""

from typing import Any

from sonder.runs.folder import PathLike
from sonder_envs.errors import unknown
from sonder_envs.plugins import load_object

# Each function takes the keyword arguments of `reproduce`, and returns a result with `path`,
# `summary`, `report` and `show()`. They are imported on use, so that a mistake is answered at once.
STUDIES = {"cooperation": "sonder.cooperation.study:reproduce_cooperation"}


def reproduce(
    study: str,
    *,
    seed: int = 0,
    seeds: int | None = None,
    out: PathLike | None = None,
    address: str | None = None,
    cores: int | None = None,
    progress: bool = False,
) -> Any:
    """Runs a study, by default on its own number of seeds, and says which claims held."""
    if study not in STUDIES:
        raise unknown("study", study, STUDIES)
    run = load_object(STUDIES[study])
    return run(seed=seed, seeds=seeds, out=out, address=address, cores=cores, progress=progress)
