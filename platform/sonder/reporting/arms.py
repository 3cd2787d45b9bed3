"""Runs as the rows of a report: grouped by game, pooled over seeds, and named by what differs."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sonder.emote.stored import StoredRun
from sonder.emote.summary import InferredRewards
from sonder.runs.figures import Figure
from sonder.runs.samples import Samples, figures_of, metric_samples, pooled, samples_of
from sonder_envs.task import Array
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings


@dataclass(eq=False)
class Arm:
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
        return shared_settings(self.runs[0].settings)

    @cached_property
    def code(self) -> Any:
        """The digests of the user's code, which a sweep's trials have."""
        return self.runs[0].folder.config().get("code")

    @cached_property
    def changes(self) -> dict[str, Any]:
        """The settings that are not the method's defaults, less those that `as_printed` implies."""
        chosen = {"method": self.method, "as_printed": self.settings["as_printed"]}
        usual = TrainingSettings.model_validate(chosen).model_dump() | {"as_printed": False}
        return {key: value for key, value in self.settings.items() if value != usual[key]}

    @cached_property
    def samples(self) -> Samples:
        return self._pooled([metric_samples(r.summary, r.settings.episodes) for r in self.runs])

    @cached_property
    def metrics(self) -> dict[str, Figure]:
        return figures_of(self.samples)

    @cached_property
    def inferred_rewards(self) -> InferredRewards:
        each = [run.summary["inferred_rewards"] for run in self.runs]
        agents = dict.fromkeys(agent for rewards in each for agent in rewards)
        tables = {
            name: [samples_of(rewards.get(name, {}), prefix="inferred/") for rewards in each]
            for name in agents
        }
        return {name: figures_of(self._pooled(tables[name])) for name in agents}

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

    def _pooled(self, tables: Sequence[Samples]) -> Samples:
        pairs = zip(self.runs, tables, strict=True)
        return pooled((table, place) for run, table in pairs for place in range(run.settings.seeds))


@dataclass(eq=False)
class Group:
    """The arms of one game."""

    name: str
    problem: Problem
    arms: list[Arm]


def shared_settings(settings: TrainingSettings) -> dict[str, Any]:
    return settings.model_dump(exclude={"seed", "seeds"})


def group_runs(runs: Iterable[StoredRun]) -> list[Group]:
    """Two game files of one name but different texts are two games."""
    groups: dict[str, Group] = {}
    for run in runs:
        group = groups.setdefault(
            run.problem.model_dump_json(), Group(run.problem.name, run.problem, [])
        )
        settings, seeds = shared_settings(run.settings), set(run.settings.seed_list)
        code = run.folder.config().get("code")
        for arm in group.arms:
            if arm.settings == settings and arm.code == code and seeds.isdisjoint(arm.seeds):
                arm.runs.append(run)
                break
        else:
            group.arms.append(Arm([run]))
    found = list(groups.values())
    names = _told_apart([g.name for g in found], [g.arms[0] for g in found])
    for group, name in zip(found, names, strict=True):
        group.name = name
        _label(group.arms)
    return found


def seen_events(arms: Sequence[Arm], agent: str) -> list[str]:
    """The events that were seen to happen to `agent`. An arm that is told the true rewards has one
    for every event, so it counts only where no arm infers."""
    inferring = [arm for arm in arms if arm.settings["imagination"] != "none"] or arms
    tables = [arm.inferred_rewards.get(agent, {}) for arm in inferring]
    return [name for name in arms[0].runs[0].problem.task.events if any(name in t for t in tables)]


def paid_for(event: str, rewards: dict[str, float]) -> float:
    """A round whose events have no reward of their own is paid as a step."""
    return rewards.get(event, rewards.get("step", 0))


def format_setting(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _label(arms: list[Arm]) -> None:
    changed = dict.fromkeys(key for arm in arms for key in arm.changes)
    differing = [key for key in changed if len({repr(arm.changes.get(key)) for arm in arms}) > 1]

    def words(arm: Arm) -> list[str]:
        shown = [key for key in differing if key in arm.changes]
        return [arm.method, *(f"{key}={format_setting(arm.changes[key])}" for key in shown)]

    labels = _told_apart([", ".join(words(arm)) for arm in arms], arms)
    for arm, label in zip(arms, labels, strict=True):
        arm.label = label


def _told_apart(names: list[str], arms: list[Arm]) -> list[str]:
    """Equal names gain their folder's name, and if those are equal too, a number."""
    folders = [arm.runs[0].path.resolve().name for arm in arms]
    for marks in (folders, range(1, len(names) + 1)):
        counts = Counter(names)
        pairs = zip(names, marks, strict=True)
        names = [f"{name} ({mark})" if counts[name] > 1 else name for name, mark in pairs]
    return names
