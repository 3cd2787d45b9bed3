"""A training run's resolved config. Checking one imports neither torch nor Ray."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from sonder.runs.config import RunConfig
from sonder.runs.folder import CONFIG, RunFolder
from sonder_envs.errors import InputError
from sonder_envs.resources import RAY, WITH_TORCH, require_memory
from sonder_envs.writing import write_atomically
from sonder_policies.memory import memory_needed
from sonder_policies.problem import Problem
from sonder_policies.settings import METHOD_PARTS, TrainingSettings, unstored

GUILT_OF_MEANS = 0.7


class TrainingConfig(RunConfig):
    command = "train"

    problem: Problem
    settings: TrainingSettings
    env_runners: int = Field(0, ge=0, strict=True)
    processes: int = unstored(1, ge=1)
    baseline: bool = False
    traces: bool = unstored(False)
    """Whether `envy` and `guilt` are known to weigh traces."""

    @model_validator(mode="before")
    @classmethod
    def _in_traces(cls, values: Any) -> Any:
        """In a stored config without `traces`, they weigh running means."""
        settings = values.get("settings") if isinstance(values, dict) else None
        if not isinstance(settings, dict | TrainingSettings) or values.get("traces"):
            return values
        if dict(settings).get("weighting") != "inequity":
            return values
        if isinstance(settings, dict):
            old = TrainingSettings.model_validate({"guilt": GUILT_OF_MEANS} | settings)
            newest = 1 - old.smoothing
            settings = settings | {"envy": old.envy * newest, "guilt": old.guilt * newest}
        return values | {"settings": settings, "traces": True}

    @model_validator(mode="after")
    def _check_processes(self) -> Self:
        if self.processes > self.settings.seeds:
            raise ValueError(f"processes: more than the {self.settings.seeds} seeds")
        if self.processes > 1 and (self.env_runners or self.settings.device not in ("auto", "cpu")):
            raise ValueError(
                "processes: each plays and trains on a CPU; leave out env_runners and device"
            )
        return self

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
        folder.write_config(self.command, stored)

    @classmethod
    def _read_other_files(cls, folder: RunFolder, values: dict[str, Any]) -> None:
        try:
            for index, frozen in enumerate(values["problem"]["frozen"].values()):
                if "weights" not in frozen:
                    frozen["weights"] = _frozen_file(folder, index).read_bytes()
        except OSError as error:
            raise InputError(f"{folder.path} is damaged: {error}") from None
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{folder.path / CONFIG} is damaged: {error!r}") from None


def _frozen_file(folder: RunFolder, index: int) -> Path:
    return folder.path / f"frozen-{index}.safetensors"


def check_memory(
    problem: Problem, settings: TrainingSettings, *, on_ray: bool = True, processes: int = 1
) -> None:
    arrays, advice = memory_needed(problem.task, settings), "use fewer seeds or episodes"
    if processes > 1:
        # A checkpoint's copy passes through Ray's store.
        arrays = 2 * arrays + processes * WITH_TORCH.resident
        advice = "use fewer processes, seeds or episodes"
    require_memory(
        arrays,
        *([WITH_TORCH, RAY] if on_ray else [WITH_TORCH]),
        subject="this run",
        advice=f"{advice}, or a smaller replay or batch",
    )
