"""`sonder.cooperate`."""

from collections.abc import Mapping
from typing import Any

from sonder.cooperation.config import DEFAULT_SEEDS, prepare
from sonder.cooperation.simulator import CooperationResult, run
from sonder.runs.folder import PathLike, new_run
from sonder_cluster.addresses import check_place
from sonder_envs.errors import InputError
from sonder_envs.inputs import whole_arguments


@whole_arguments
def cooperate(
    scenario: PathLike,
    *,
    sharing: str | None = None,
    seed: int = 0,
    seeds: int = DEFAULT_SEEDS,
    out: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    address: str | None = None,
    cores: int | None = None,
    actors: int | None = None,
    progress: bool = False,
) -> CooperationResult:
    """Runs a scenario with its sharing rule, and beside it without sharing.

    `scenario` is a built-in name, a scenario file, a drawn maze or a Moving AI .scen file.
    `settings` replace the scenario's by dotted keys, as in {"trials.share_every": 10}.
    `actors` is how many actors hold the agents; 0 runs in this process, without Ray. The
    results are the same either way.
    """
    config = prepare(scenario, sharing=sharing, seed=seed, seeds=seeds, settings=settings)
    if actors is not None and actors < 0:
        raise InputError(f"actors must be at least 0, not {actors}")
    if actors == 0 and address:
        raise InputError("with 0 actors the run stays in this process, so it takes no address")
    check_place("local" if actors == 0 else address, cores)
    with new_run(out, f"{config['name']}-{config['scenario']['sharing']['rule']}") as folder:
        folder.write_config("cooperate", config)
        return run(folder, address=address, cores=cores, actors=actors, progress=progress)
