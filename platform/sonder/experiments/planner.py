"""Packing a sweep's seeds into trials, round those that its folder already holds."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from sonder.experiments.cells import Cell, SweepConfig
from sonder.experiments.trials import State, Trial, earlier_trials


class Planned(NamedTuple):
    cell: Cell
    trial: Trial
    state: State


def plan(config: SweepConfig, file_names: Iterable[str]) -> list[Planned]:
    """`file_names` are those of the sweep's folder. No seed that is done runs again."""
    found, wanted = earlier_trials(file_names), config.seed_range
    planned = []
    for cell in config.cells:
        trial = config.trial(cell)
        former = config.inherited.get(trial.fingerprint, "")
        inherited = {s: each for s, each in found.get(former, {}).items() if each.state == "done"}
        earlier = found.get(trial.fingerprint, {}) | inherited
        states: dict[range, State] = {}
        for seeds in sorted(earlier, key=lambda seeds: earlier[seeds].state != "done"):
            state, gaps = earlier[seeds].state, list(_gaps(wanted, states))
            helps = any(gap.start < seeds.stop and seeds.start < gap.stop for gap in gaps)
            fits = any(gap.start <= seeds.start and seeds.stop <= gap.stop for gap in gaps)
            if (state == "done" and helps) or (state == "unfinished" and fits):
                states[seeds] = state
        for gap in list(_gaps(wanted, states)):
            for start in range(0, len(gap), config.population):
                seeds = gap[start : start + config.population]
                states[seeds] = earlier[seeds].state if seeds in earlier else "new"
        for seeds in sorted(states, key=lambda seeds: seeds.start):
            own = replace(trial, known_as=former) if seeds in inherited else trial
            planned.append(Planned(cell, own.with_seeds(seeds), states[seeds]))
    return planned


def _gaps(wanted: range, taken: Iterable[range]) -> Iterator[range]:
    """The runs of `wanted` that are in none of `taken`."""
    start = wanted.start
    for seeds in sorted(taken, key=lambda seeds: seeds.start):
        if seeds.start > start:
            yield range(start, seeds.start)
        start = max(start, seeds.stop)
    if start < wanted.stop:
        yield range(start, wanted.stop)
