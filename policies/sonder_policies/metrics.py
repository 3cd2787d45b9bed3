"""Running means of each seed's figures, between one report and the next."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from sonder_envs.arrays import Array
from sonder_envs.errors import RunError
from sonder_envs.rollout import Rollout
from sonder_policies.interfaces import Metrics
from sonder_policies.settings import TrainingSettings


class RunningMeans:
    def __init__(self, settings: TrainingSettings) -> None:
        self.settings = settings
        self.sums: dict[str, Array] = {}

    def add_metrics(self, metrics: Metrics, rounds: int) -> None:
        """A figure that is not finite ends the run."""
        for tag, figures in metrics.items():
            history = self._by_seed(tag, figures)
            if not np.isfinite(total := history.sum(0)).all():
                seed = self.settings.seed_list[np.isfinite(total).argmin()]
                name = f"{tag.removeprefix('loss/')} loss" if tag.startswith("loss/") else tag
                raise RunError(
                    f"the {name} of seed {seed} is not finite after {rounds:,} rounds; try a lower "
                    "learning_rate, or smaller rewards"
                )
            self._add(tag, total, len(history))

    def add_episodes(self, rollout: Rollout) -> None:
        # A rollout that stays on a device comes with its totals.
        episodes, totals = getattr(rollout, "totals", None) or self._totals(rollout)
        for name, total in zip(rollout.task.outcomes, totals.T, strict=True):
            self._add(f"episodes/{name}", total, episodes)

    def _totals(self, rollout: Rollout) -> tuple[Array, Array]:
        settings, steps = self.settings, rollout.steps
        # An episode that was cut short to stagger the clocks has no figures.
        rounds, worlds = (steps.ended & ~np.isnan(steps.outcome[..., 0])).nonzero()
        seeds = worlds // settings.worlds
        episodes = np.bincount(seeds, minlength=settings.seeds)
        totals = np.zeros((settings.seeds, steps.outcome.shape[2]))
        np.add.at(totals, seeds, steps.outcome[rounds, worlds])
        return episodes, totals

    def take(self) -> dict[str, Array]:
        """The means so far, NaN for a seed with nothing to count. They then start again."""
        sums, self.sums = self.sums, {}
        with np.errstate(invalid="ignore"):
            return {name: total / count for name, (total, count) in sums.items()}

    def get_state(self) -> dict[str, Array]:
        return {name: sums.copy() for name, sums in self.sums.items()}

    def set_state(self, state: Mapping[str, Array]) -> None:
        shape = (2, self.settings.seeds)
        self.sums = {name: np.array(sums, float).reshape(shape) for name, sums in state.items()}

    def _by_seed(self, tag: str, figures: Any) -> Array:
        """[minibatches, seeds]. A plain number, as a user's learner may give, is every seed's."""
        seeds, values = self.settings.seeds, torch.as_tensor(figures).numpy(force=True)
        if values.ndim and seeds > 1 and values.shape[-1] != seeds:
            raise RunError(
                f"the figure {tag!r} is shaped {list(values.shape)}, not [minibatches, seeds] or "
                "[seeds]"
            )
        return values.reshape(-1, seeds) if values.ndim else np.full((1, seeds), values)

    def _add(self, name: str, total: Array, count: Array | int) -> None:
        entry = self.sums.setdefault(name, np.zeros((2, len(total))))
        entry[0] += total
        entry[1] += count
