"""`sonder.reproduce`: the studies that test a source's claims."""

from typing import Any

from sonder.runs.folder import PathLike
from sonder_envs.errors import InputError, unknown
from sonder_envs.inputs import whole_arguments
from sonder_envs.plugins import load_object

# Each function takes the keyword arguments of `reproduce`, and returns a result with `path`,
# `summary`, `report` and `show()`. They are imported on use, so that a mistake is answered at once.
STUDIES = {
    "cooperation": "sonder.experiments.cooperation_study.cases:reproduce_cooperation",
    "emote": "sonder.experiments.study:reproduce_emote",
}


@whole_arguments
def reproduce(
    study: str,
    *,
    seed: int | None = None,
    seeds: int | None = None,
    rounds: int | None = None,
    ablations: bool = False,
    out: PathLike | None = None,
    address: str | None = None,
    cores: int | None = None,
    progress: bool = False,
) -> Any:
    """Runs a study, by default on its own seeds, and sets the results beside its source's.

    `rounds` and `ablations` are for `emote`.
    """
    if study not in STUDIES:
        raise unknown("study", study, STUDIES)
    if study != "emote" and (rounds is not None or ablations):
        raise InputError(f"rounds and ablations are for the study 'emote', not {study!r}")
    named = {"seed": seed, "seeds": seeds, "rounds": rounds, "ablations": ablations or None}
    given = {key: value for key, value in named.items() if value is not None}
    run = load_object(STUDIES[study])
    return run(**given, out=out, address=address, cores=cores, progress=progress)
