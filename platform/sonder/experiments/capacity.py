"""How many trials run side by side, within the cores and the memory."""

import json
from collections.abc import Iterable
from functools import lru_cache

from sonder.experiments.trials import Trial
from sonder_envs.resources import RAY, WITH_TORCH, memory_limit
from sonder_envs.spec import EnvSpec


def trials_at_once(
    trials: Iterable[Trial], threads: int, cores: int | None, cpus: int
) -> int | None:
    """`cores` is the user's limit, and `cpus` the running Ray's. None leaves the count to Ray."""
    from sonder_cluster.ray_patches import started_here

    asked = max(1, cores // threads) if cores and cores != cpus else None
    slots = asked or cpus // threads
    if started_here() and slots > 1 and (fitting := _trials_that_fit(trials)) < slots:
        return fitting
    return asked


def _trials_that_fit(trials: Iterable[Trial]) -> int:
    """Each is known to fit alone. The largest could be among any that run together."""
    kinds = {(trial.fingerprint, len(trial.seeds)): trial for trial in trials}
    largest = max(map(_arrays, kinds.values())) + WITH_TORCH.resident
    return max(1, (memory_limit().size - RAY.resident - WITH_TORCH.resident) // largest)


def _arrays(trial: Trial) -> int:
    if trial.command == "cooperate":
        from sonder.cooperation.config import CooperationConfig, memory_needed

        return memory_needed(CooperationConfig.model_validate(trial.config))
    from sonder_policies import memory
    from sonder_policies.settings import TrainingSettings

    settings = TrainingSettings.model_validate(trial.config["settings"])
    return memory.memory_needed(_task(json.dumps(trial.config["problem"])), settings)


@lru_cache(maxsize=1)
def _task(problem: str) -> EnvSpec:
    from sonder_policies.problem import Problem

    return Problem.model_validate_json(problem).task
