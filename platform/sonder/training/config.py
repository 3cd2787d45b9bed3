"""A training run's resolved config. Checking one imports neither torch nor Ray."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from sonder.training.resolver import resolve_problem
from sonder.runs.folder import CONFIG, RunFolder
from sonder_cluster.files import write_atomically
from sonder_envs.errors import InputError
from sonder_envs.inputs import Settings, validate
from sonder_envs.opening import ADAPTER_OPTIONS, GameLike
from sonder_envs.plugins import require_module
from sonder_envs.resources import RAY, WITH_TORCH, require_memory
from sonder_policies.memory import memory_needed
from sonder_policies.problem import Problem
from sonder_policies.registry import check_own_parts, fitted_to, make_settings
from sonder_policies.settings import METHOD_PARTS, TrainingSettings


class TrainingConfig(Settings):
    problem: Problem
    settings: TrainingSettings
    env_runners: int = Field(0, ge=0, strict=True)
    baseline: bool = False

    @property
    def label(self) -> str:
        return f"{self.problem.name}-{self.settings.method}"

    @property
    def all_rounds(self) -> int:
        return self.settings.total_rounds * (2 if self.baseline else 1)

    def selfish(self) -> "TrainingConfig":
        """The config of the baseline."""
        shared = self.settings.model_dump(exclude={"method", *METHOD_PARTS})
        own = shared.pop("part_settings", {})
        shared["part_settings"] = {part: own[part] for part in own.keys() - {*METHOD_PARTS}}
        settings = TrainingSettings.model_validate(shared | {"method": "selfish"})
        return self.model_copy(update={"settings": settings, "baseline": False})

    def write(self, folder: RunFolder) -> None:
        stored = self.model_dump(mode="json")
        for index, (name, frozen) in enumerate(self.problem.frozen.items()):
            write_atomically(_frozen_file(folder, index), frozen.weights)
            del stored["problem"]["frozen"][name]["weights"]
        folder.write_config("train", stored)


def resolve(game: GameLike, options: Mapping[str, Any]) -> TrainingConfig:
    """Checks all that a user gave, before anything starts."""
    settings = dict(options)
    own = {key: settings.pop(key) for key in ("env_runners", "baseline") if key in settings}
    others = settings.pop("others", None) or {}
    adapter = {key: v for key in ADAPTER_OPTIONS if (v := settings.pop(key, None)) is not None}
    checked = make_settings(settings)
    problem = resolve_problem(game, others, adapter)
    check_own_parts(problem.task, checked)
    checked = fitted_to(problem, checked)
    config = validate(TrainingConfig, own | {"problem": problem, "settings": checked}, "")
    if config.env_runners > checked.worlds:
        raise InputError(f"env_runners: more than the {checked.worlds} worlds")
    require_module(problem.code if config.env_runners else (), "env runners")
    check_memory(problem, checked)
    return config


def read_config(folder: RunFolder) -> TrainingConfig:
    stored, damaged = folder.config(), f"{folder.path / CONFIG} is damaged"
    if stored.get("command") != "train":
        raise InputError(f"{folder.path} holds a `{stored.get('command')}` run, not a `train` run")
    try:
        for index, frozen in enumerate(stored["problem"]["frozen"].values()):
            if "weights" not in frozen:
                frozen["weights"] = _frozen_file(folder, index).read_bytes()
    except OSError as error:
        raise InputError(f"{folder.path} is damaged: {error}") from None
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{damaged}: {error!r}") from None
    values = {key: stored[key] for key in TrainingConfig.model_fields if key in stored}
    return validate(TrainingConfig, values, damaged)


def _frozen_file(folder: RunFolder, index: int) -> Path:
    return folder.path / f"frozen-{index}.safetensors"


def check_memory(problem: Problem, settings: TrainingSettings, *, on_ray: bool = True) -> None:
    require_memory(
        memory_needed(problem.task, settings),
        *([WITH_TORCH, RAY] if on_ray else [WITH_TORCH]),
        subject="this run",
        advice="use fewer seeds or episodes, or a smaller replay or batch",
    )
