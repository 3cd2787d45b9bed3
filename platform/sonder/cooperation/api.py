"""`sonder.cooperate`, and going on with a run that was interrupted."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sonder.cooperation.config import DEFAULT_SEEDS, prepare
from sonder.cooperation.running import CooperationResult, check_resources, run
from sonder.runs.folder import PathLike, RunFolder, new_run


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
    check_resources(address, cores, actors)
    with new_run(out, f"{config['name']}-{config['scenario']['sharing']['rule']}") as folder:
        folder.write_config("cooperate", config)
        return run(folder, address=address, cores=cores, actors=actors, progress=progress)


def resume_cooperation(
    folder: PathLike,
    *,
    address: str | None = None,
    cores: int | None = None,
    actors: int | None = None,
    progress: bool = False,
) -> CooperationResult:
    """Finishes a run of `cooperate` from its newest checkpoint, with an unbroken run's results.

    Checkpoints are pickles, and the config may name code to import: resume only your own runs.
    """
    stopped = RunFolder(Path(folder).expanduser())
    stopped.config()
    check_resources(address, cores, actors)
    with stopped.writing():
        return run(stopped, address=address, cores=cores, actors=actors, progress=progress)
