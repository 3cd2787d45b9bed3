"""A sweep's config: its cells, and the seeds that each is run on."""

from typing import Any, Self

from pydantic import Field

from sonder.experiments.code import CodeDigests
from sonder.experiments.trials import Command, Trial
from sonder.runs.config import RunConfig
from sonder.text import as_text
from sonder_envs.inputs import Settings


class Cell(Settings):
    """One combination of the sweep's choices, to be run on every seed."""

    choices: dict[str, Any]
    config: dict[str, Any]

    @property
    def label(self) -> str:
        """For example `assistive-1 e-feature delta=0.2`."""
        place, method, *_ = self.choices.values()
        parameters = list(self.choices.items())[2:]
        return " ".join([place, method, *(f"{key}={as_text(value)}" for key, value in parameters)])


class SweepConfig(RunConfig):
    command = "sweep"

    name: str
    trial_command: Command
    seed: int
    seeds: int
    population: int
    threads: int
    cells: list[Cell]
    inherited: dict[str, str] = Field(default_factory=dict)
    """By a cell's fingerprint, that of the format 1 trials which count as its own."""

    @property
    def label(self) -> str:
        return f"sweep-{self.name}"

    @property
    def seed_range(self) -> range:
        return range(self.seed, self.seed + self.seeds)

    def trial(self, cell: Cell) -> Trial:
        return Trial(cell.label, self.trial_command, cell.config)

    def with_present_code(self) -> Self:
        """Cells that have no digests, as in format 1, stay as they are."""
        digests = CodeDigests()
        cells = [
            Cell(choices=cell.choices, config=digests.stamp(cell.config))
            if "code" in cell.config
            else cell
            for cell in self.cells
        ]
        return self.model_copy(update={"cells": cells})
