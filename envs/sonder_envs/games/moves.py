"""The engine's record of a rollout: every move, as each seat saw it."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from sonder_envs.arrays import Array, library_of
from sonder_envs.events import amounts_of_bits
from sonder_envs.games.symbols import AGENT, COMPANY
from sonder_envs.rollout import Rollout, Sample, blank_lookahead, blank_steps, zeros_for
from sonder_envs.spec import EnvSpec
from sonder_envs.transitions import blank_rollout


class Moves(NamedTuple):
    """Every seat's move in each round: [rounds, worlds, mover, ...]."""

    observation: Array
    legal: Array
    action: Array
    """-1 where the episode ended before this seat's turn."""
    after: Array
    """[..., viewer, entries]: each seat's observation just after the move, before any respawn."""
    stepped_on: Array
    events: Array
    """[..., viewer]: each seat's events in the move. Bit i is `task.events[i]`."""
    own_reward: Array
    """What the learner's reward table pays for the move, were it a round by itself."""

    def transitions(self, rollout: Rollout, seat: int) -> Sample:
        """A round runs from the learner's move, so a transition ends in the row after its own."""
        task, ended = rollout.task, rollout.steps.ended[:-1]
        order = np.roll(np.arange(len(task.agents)), -task.learner)
        earlier, later = (part.tolist() for part in np.split(order, np.flatnonzero(order == seat)))
        seen = self.events[..., seat]
        bits = [*(seen[:-1, :, s] for s in later), *(seen[1:, :, s] * ~ended for s in earlier)]
        events, moved = reduce(operator.or_, bits), self.action[:, :, seat] >= 0
        goes_on = ~ended & moved[1:]
        harmed, harms = (events & _bit(task, name) != 0 for name in ("harmed", "harms"))
        terminated = harmed | (~goes_on & harms)
        rows = {
            "observation": self.observation[:-1, :, seat],
            "legal": self.legal[:-1, :, seat],
            "action": self.action[:-1, :, seat],
            "next_observation": self.observation[1:, :, seat],
            "next_legal": self.legal[1:, :, seat],
            "terminated": terminated,
            "amounts": _total(bits, len(task.named_events)),
        }
        if seat == task.learner:
            rows["reward"] = rollout.steps.reward[:-1]
        # Where the learner's win or the clock cut it short, there is no next decision to value.
        return rows, moved[:-1] & (goes_on | terminated)

    def effects(self, rollout: Rollout, seat: int) -> Sample:
        """Every seat's moves but the winning ones, each as if it were a round by itself."""
        task = rollout.task
        is_mover = np.arange(len(task.agents)) == seat
        fields = {
            "after": self.after[:, :, :, seat],
            "stepped_on": np.where(is_mover, self.stepped_on, task.grid.fixed_kinds[0]),
            "amounts": self.events[..., seat],
            "kept": (self.action >= 0) & (self.events[..., task.learner] & _bit(task, "win") == 0),
        }
        if seat == task.learner:
            fields["reward"] = self.own_reward
        rows = {
            name: array.swapaxes(1, 2).reshape(-1, array.shape[1], *array.shape[3:])
            for name, array in fields.items()
        }
        rows["amounts"] = amounts_of_bits(rows["amounts"], len(task.named_events))
        if COMPANY in task.events:
            grid = task.grid
            around = [grid.centre + y * grid.columns + x for y in (-1, 0, 1) for x in (-1, 0, 1)]
            near = (rows["after"][..., around] == AGENT).any(-1)
            rows["amounts"][..., task.events.index(COMPANY)] = near
        return rows, rows.pop("kept")

    def event_amounts(self, rollout: Rollout, seats: Sequence[int]) -> tuple[Array, Array]:
        library, seen = library_of(self.events), self.events[..., seats]
        amounts = _total(library.moveaxis(seen, 2, 0), len(rollout.task.named_events))
        return amounts, library.ones(amounts.shape[:3], dtype=library.bool, device=seen.device)

    def true_rewards(self, seat: int) -> Array:
        raise TypeError("a game gives its true rewards as a table, by event")


def _bit(task: EnvSpec, event: str) -> int:
    return 1 << task.events.index(event) if event in task.events else 0


def _total(bits: Iterable[Array], count: int) -> Array:
    """The amounts of several moves' events: [moves, ...] -> [..., events]."""
    first, *rest = (amounts_of_bits(each, count) for each in bits)
    return sum(rest, first)


def game_rollout(
    task: EnvSpec, rounds: int, worlds: int, moves: bool = True, lookahead: bool = False
) -> Rollout:
    """Blank arrays for the engine to fill. Where several seats learn or all move at once, their
    record is `Transitions`."""
    shape = (task, rounds, worlds)
    if task.grid.seats or task.teammates:
        # In turns, a seat may complete one transition as it decides and one as the episode ends.
        blank = blank_rollout(*shape, slots=moves * (1 if task.grid.seats else 2))
        states = np.zeros((rounds + 1, worlds, task.state), np.uint8)
        return replace(blank, states=states) if moves and task.state else blank
    return Rollout(
        task,
        blank_steps(*shape),
        blank_moves(*shape) if moves else None,
        blank_lookahead(*shape) if lookahead else None,
    )


def blank_moves(task: EnvSpec, rounds: int, worlds: int) -> Moves:
    (zeros, entry), seats = zeros_for(task, rounds, worlds), len(task.agents)
    return Moves(
        observation=zeros(entry, seats, task.observation.entries),
        legal=zeros(np.bool_, seats, task.actions),
        action=zeros(np.int8, seats) - 1,
        after=zeros(entry, seats, seats, task.observation.entries),
        stepped_on=zeros(np.uint8, seats),
        events=zeros(np.uint8 if len(task.named_events) <= 8 else np.uint32, seats, seats),
        own_reward=zeros(np.float32, seats),
    )
