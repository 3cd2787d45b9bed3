"""What a sweep's folder holds from earlier sweeps: format 1 trials, outdated ones, and results."""

import itertools
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sonder.cooperation.config import CooperationConfig
from sonder.experiments.cells import SweepConfig
from sonder.experiments.trials import TRIALS, Command, Earlier, earlier_trials
from sonder.runs.folder import CONFIG, CSV, REPORT, SUMMARY, RunFolder
from sonder.training.config import TrainingConfig
from sonder_cluster.stores import Store
from sonder_envs.errors import InputError
from sonder_envs.inputs import parse_json
from sonder_envs.writing import holds, write_files

EARLIER = "earlier"
RESULTS = (CONFIG, SUMMARY, REPORT, CSV)
DAMAGED = (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError, InputError)


def inheriting(config: SweepConfig, store: Store) -> SweepConfig:
    """`config`, with the finished format 1 trials in `store` that its cells take for their own.

    Such a trial has no digest of its code, so it is taken to be of the code that first meets it.
    """
    inherited: dict[str, str] = {}
    with suppress(*DAMAGED):
        inherited = dict(parse_json(store.read(CONFIG)).get("inherited", {}))
    unclaimed = {}
    for fingerprint, _, stored in _other_trials(config, store):
        if stored.get("format") == 1 and fingerprint not in inherited.values():
            with suppress(*DAMAGED):
                unclaimed[_request(stored, config.trial_command)] = fingerprint
    for cell in config.cells if unclaimed else ():
        if earlier := unclaimed.get(_request(cell.config, config.trial_command)):
            inherited.setdefault(config.trial(cell).fingerprint, earlier)
    return config.model_copy(update={"inherited": inherited})


def outdated_trials(config: SweepConfig, store: Store) -> list[str]:
    """The folders of finished trials whose code has been edited since."""
    code = {key: v for cell in config.cells for key, v in cell.config.get("code", {}).items()}
    return [
        trial.folder_name
        for fingerprint, trials, stored in _other_trials(config, store)
        if any(code.get(key, v) != v for key, v in stored.get("code", {}).items())
        or (code and fingerprint in config.inherited.values())
        for trial in trials
    ]


def keep_results(folder: RunFolder) -> None:
    """Copies the sweep's results to a new folder under earlier/, unless one there has them."""
    paths = [folder.path / name for name in RESULTS]
    files = {path.name: path.read_bytes() for path in paths if path.is_file()}
    for number in itertools.count(1):
        kept = folder.path / EARLIER / str(number)
        if all(holds(kept / name, files[name]) for name in files.keys() - {CONFIG}):
            return
        if not kept.exists():
            break
    write_files({kept / name: content for name, content in files.items()})


def _other_trials(config: SweepConfig, store: Store) -> Iterator[tuple[str, list[Earlier], Any]]:
    """The finished trials that no cell has, by fingerprint, with the config that they share."""
    present = {config.trial(cell).fingerprint for cell in config.cells}
    present |= {config.inherited[each] for each in present & config.inherited.keys()}
    for fingerprint, trials in earlier_trials(store.names()).items():
        done = [trial for trial in trials.values() if trial.state == "done"]
        if done and fingerprint not in present:
            try:
                stored = dict(parse_json(store.read(f"{TRIALS}/{done[0].folder_name}/{CONFIG}")))
            except DAMAGED:
                continue
            yield fingerprint, done, stored


def _request(stored: dict[str, Any], command: Command) -> str:
    """What the user asked for, less the seeds and what Sonder measured of the environment."""
    model = TrainingConfig if command == "train" else CooperationConfig
    known = {key: stored[key] for key in model.model_fields if key in stored}
    config = model.model_validate_json(json.dumps(known)).model_dump(mode="json")
    seeded = config.get("settings", config)
    del seeded["seed"], seeded["seeds"]
    if problem := config.get("problem"):
        problem["frozen"] = {name: each["weights"] for name, each in problem["frozen"].items()}
        if recipe := problem["recipe"]:
            task, view = recipe["task"], recipe["task"]["observation"]
            given = [recipe[key] for key in ("function", "arguments", "others", "max_rounds")]
            problem["recipe"] = [
                *given,
                task["learner"],
                view.get("fixed_kinds"),
                view.get("steps"),
            ]
    return json.dumps(config, sort_keys=True)
