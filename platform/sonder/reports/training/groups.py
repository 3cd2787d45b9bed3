"""Runs as the rows of a report: grouped by game, pooled over seeds, and named by what differs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sonder.runs.estimates import Estimate
from sonder.runs.rewards import (
    InferredRewards,
    RewardEstimate,
    commonest,
    pooled_rewards,
    seed_table,
    stated,
)
from sonder.runs.samples import Samples, estimates_of, metric_samples, pooled
from sonder.text import as_text
from sonder.training.stored import StoredRun
from sonder_envs.arrays import Array
from sonder_envs.events import SUMMARIES
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings

# One method may read a view as a grid, where another reads it as a vector.
HOW_IT_IS_READ: Any = {
    "history": True,
    "recipe": {"fields": True, "task": {"observation", "pictures", "unmodelled"}},
}


@dataclass(eq=False)
class RunGroup:
    """Runs of one game that differ in their seeds alone."""

    runs: list[StoredRun]
    label: str = ""

    @property
    def method(self) -> str:
        return self.runs[0].settings.method

    @property
    def seeds(self) -> list[int]:
        return [seed for run in self.runs for seed in run.settings.seed_list]

    @cached_property
    def settings(self) -> dict[str, Any]:
        return _settings_of(self.runs[0])

    @cached_property
    def code(self) -> Any:
        """The digests of the user's code, which a sweep's trials have."""
        return self.runs[0].folder.config().get("code")

    @cached_property
    def changes(self) -> dict[str, Any]:
        """The settings that are not the method's defaults, less those that `as_printed` implies."""
        chosen = {"method": self.method, "as_printed": self.settings["as_printed"]}
        usual = shared_settings(TrainingSettings.model_validate(chosen)) | {"as_printed": False}
        return {key: value for key, value in self.settings.items() if value != usual.get(key, ...)}

    @cached_property
    def samples(self) -> Samples:
        tables = ((run, metric_samples(run.summary, run.settings.episodes)) for run in self.runs)
        return pooled(
            (table, place) for run, table in tables for place in range(run.settings.seeds)
        )

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        return estimates_of(self.samples)

    @cached_property
    def inferred_rewards(self) -> InferredRewards:
        agents = dict.fromkeys(a for run in self.runs for a in run.summary["inferred_rewards"])
        return {
            agent: pooled_rewards(
                [
                    seed_table(run.summary["inferred_rewards"].get(agent, {}), place)
                    for run in self.runs
                    for place in range(run.settings.seeds)
                ]
            )
            for agent in agents
        }

    def stated(self, agent: str) -> dict[str, RewardEstimate]:
        fits = any(run.summary["fit"].get(agent, True) for run in self.runs)
        return stated(self.inferred_rewards.get(agent, {}), fits)

    def sentences(self, agent: str) -> list[str]:
        return commonest(run.summary["sentences"].get(agent, []) for run in self.runs)

    def curve(self, tag: str) -> tuple[Array, Array]:
        """Rounds [points] and values [points, seeds], gaps bridged, once every seed has one."""
        rounds, columns = self.runs[0].curves["rounds"], []
        for run in self.runs:
            for values in run.curves.get(tag, np.empty((0, 0))).T:
                if (known := np.isfinite(values)).any():
                    seen = run.curves["rounds"][known]
                    columns.append(np.interp(rounds, seen, values[known], left=np.nan))
        table = np.reshape(columns, (len(columns), len(rounds))).T
        begun = np.isfinite(table).all(1)
        return rounds[begun], table[begun]


@dataclass(eq=False)
class GameRuns:
    """The groups of one game."""

    name: str
    problem: Problem
    groups: list[RunGroup]


def shared_settings(settings: TrainingSettings) -> dict[str, Any]:
    """With those of a user's own parts, under the keys that the user gave."""
    own = {key: value for table in settings.part_settings.values() for key, value in table.items()}
    shared = settings.model_dump(exclude={"seed", "seeds", "part_settings"})
    if settings.inference != "measured":  # Then measuring changes nothing that is learned.
        shared.pop("seat_rounds", None)
    return shared | {"algorithm": settings.algorithm} | own


def _settings_of(run: StoredRun) -> dict[str, Any]:
    history = run.problem.history
    return shared_settings(run.settings) | ({"history": history} if history > 1 else {})


def group_by_game(runs: Iterable[StoredRun]) -> list[GameRuns]:
    """Two game files of one name but different texts are two games."""
    games: dict[str, GameRuns] = {}
    for run in runs:
        game = games.setdefault(
            run.problem.model_dump_json(exclude=HOW_IT_IS_READ),
            GameRuns(run.problem.name, run.problem, []),
        )
        settings, seeds = _settings_of(run), set(run.settings.seed_list)
        code = run.folder.config().get("code")
        for group in game.groups:
            if group.settings == settings and group.code == code and seeds.isdisjoint(group.seeds):
                group.runs.append(run)
                break
        else:
            game.groups.append(RunGroup([run]))
    found = list(games.values())
    names = _told_apart([g.name for g in found], [g.groups[0] for g in found])
    for game, name in zip(found, names, strict=True):
        game.name = name
        _label(game.groups)
    return found


def inferred_by_label(
    groups: Sequence[RunGroup], agent: str
) -> dict[str, dict[str, RewardEstimate]]:
    return {group.label: table for group in groups if (table := group.stated(agent))}


def stated_by_label(groups: Sequence[RunGroup], agent: str) -> dict[str, dict[str, RewardEstimate]]:
    """Without the rewards of which a run cannot tell."""
    return {
        label: {event: each for event, each in table.items() if each["basis"] != "unknown"}
        for label, table in inferred_by_label(groups, agent).items()
    }


def seen_events(groups: Sequence[RunGroup], agent: str) -> list[str]:
    """The events that were seen to happen to `agent`. A group that is told the true rewards has
    one for every event, so it counts only where no group infers."""
    inferring = [group for group in groups if group.settings["imagination"] != "none"] or groups
    tables = [group.inferred_rewards.get(agent, {}) for group in inferring]
    names = dict.fromkeys(name for table in tables for name in table)
    return sorted(names, key=SUMMARIES.__contains__)


def paid_for(event: str, rewards: dict[str, float]) -> float:
    """A round whose events have no reward of their own is paid as a step."""
    return rewards.get(event, rewards.get("step", 0))


def _label(groups: list[RunGroup]) -> None:
    changed = dict.fromkeys(key for group in groups for key in group.changes)
    differing = [
        key for key in changed if len({repr(group.changes.get(key)) for group in groups}) > 1
    ]

    def words(group: RunGroup) -> list[str]:
        shown = [key for key in differing if key in group.changes]
        return [group.method, *(f"{key}={as_text(group.changes[key])}" for key in shown)]

    labels = _told_apart([", ".join(words(group)) for group in groups], groups)
    for group, label in zip(groups, labels, strict=True):
        group.label = label


def _told_apart(names: list[str], groups: list[RunGroup]) -> list[str]:
    """Equal names gain their folder's name, and if those are equal too, a number."""
    folders = [group.runs[0].path.resolve().name for group in groups]
    for marks in (folders, range(1, len(names) + 1)):
        counts = Counter(names)
        pairs = zip(names, marks, strict=True)
        names = [f"{name} ({mark})" if counts[name] > 1 else name for name, mark in pairs]
    return names
