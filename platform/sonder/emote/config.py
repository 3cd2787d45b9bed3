"""A training run's resolved config. Checking one imports neither torch nor Ray."""

import os
from collections.abc import Mapping
from typing import Any

import psutil
from pydantic import Field

from sonder.runs.folder import CONFIG, RunFolder
from sonder_envs.errors import InputError
from sonder_envs.games.game import Game, load_game
from sonder_envs.inputs import Settings, validate
from sonder_envs.plugins import is_reference, load_callable
from sonder_envs.task import Task
from sonder_policies.problem import Problem
from sonder_policies.settings import PARTS, TrainingSettings

GameLike = Game | str | os.PathLike[str]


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
        shared = self.settings.model_dump(exclude={"method", *PARTS})
        settings = TrainingSettings.model_validate(shared | {"method": "selfish"})
        return self.model_copy(update={"settings": settings, "baseline": False})

    def write(self, folder: RunFolder) -> None:
        folder.write_config("train", self.model_dump(mode="json"))


def resolve(
    game: GameLike, settings: Mapping[str, Any], env_runners: int = 0, baseline: bool = False
) -> TrainingConfig:
    """Checks all that a user gave, before anything starts."""
    loaded = load_game(game)
    checked = validate(TrainingSettings, settings, "")
    for part in PARTS:
        if is_reference(name := getattr(checked, part)):
            load_callable(name)
    problem = Problem(name=loaded.name, text=loaded.text)
    values = {"problem": problem, "settings": checked, "env_runners": env_runners}
    config = validate(TrainingConfig, values | {"baseline": baseline}, "")
    if env_runners > checked.worlds:
        raise InputError(f"env_runners: {env_runners} is more than the {checked.worlds} worlds")
    check_memory(problem, checked)
    return config


def read_config(folder: RunFolder) -> TrainingConfig:
    stored = folder.config()
    if stored.get("command") != "train":
        raise InputError(f"{folder.path} holds a `{stored.get('command')}` run, not a `train` run")
    values = {key: stored[key] for key in TrainingConfig.model_fields if key in stored}
    return validate(TrainingConfig, values, f"{folder.path / CONFIG} is damaged")


def memory_needed(task: Task, settings: TrainingSettings) -> int:
    """About how many bytes the run's arrays take, with the copy that a checkpoint makes."""
    grid, seats, hidden = task.observation, len(task.agents), settings.hidden
    entries, networks = len(grid.sizes), 1 if settings.imagination == "none" else 2
    replay = settings.replay * (2 * entries + task.actions + 9)
    weights = 5 * 4 * hidden * (sum(grid.sizes) + hidden)
    batch = settings.batch * 4 * (4 * hidden + sum(grid.sizes))
    views = 2 if settings.inference == "none" else 2 + seats * (seats + 1 + task.actions)
    worlds = settings.worlds * (settings.rollout * views * entries + 5 * grid.width * grid.height)
    evidence = 0 if settings.inference == "none" else 20_000 * seats * entries
    outcomes = settings.episodes * 8 * (1 + len(task.outcomes))
    return (
        2 * settings.seeds * (networks * (replay + weights) + batch + worlds + evidence + outcomes)
    )


def check_memory(problem: Problem, settings: TrainingSettings) -> None:
    needed, total = memory_needed(problem.task, settings), psutil.virtual_memory().total
    if needed > total:
        raise InputError(
            f"this run needs about {needed / 2**30:,.1f} GB of memory, and the machine has "
            f"{total / 2**30:,.1f} GB; use fewer seeds or episodes, or a smaller replay or batch"
        )
