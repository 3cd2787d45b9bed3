"""The record of an environment that shows each seat only at its own decisions."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sonder_envs.arrays import Array, action_type
from sonder_envs.rollout import Rollout, Sample, blank_steps, zeros_for
from sonder_envs.spec import EnvSpec


class Transitions(NamedTuple):
    """The transitions that each seat completed: [rows, worlds, seat, ...]. Every round has the
    same number of rows, and fills its last first."""

    observation: Array
    legal: Array
    action: Array
    """-1 where it completed none."""
    next_observation: Array
    next_legal: Array
    terminated: Array
    reward: Array
    amounts: Array
    """[..., events]"""

    def transitions(self, rollout: Rollout, seat: int) -> Sample:
        rows = {name: array[:, :, seat] for name, array in self._asdict().items()}
        if seat != rollout.task.learner:
            del rows["reward"]
        if not rollout.task.named_events:
            del rows["amounts"]
        return rows | {"action": rows["action"].clip(0)}, rows["action"] >= 0

    def effects(self, rollout: Rollout, seat: int) -> Sample:
        grid, (rows, kept) = rollout.task.grid, self.transitions(rollout, seat)
        action = rows["action"]
        if grid.facing is not None:
            action = np.array(grid.turned)[rows["observation"][..., grid.facing], action]
        offset = np.array([y * grid.columns + x for x, y in grid.steps])[action]
        kind = np.take_along_axis(rows["observation"], grid.centre + offset[..., None], -1)[..., 0]
        stepped_on = np.where(offset == 0, grid.fixed_kinds[0], kind)
        given = {name: rows[name] for name in ("amounts", "reward") if name in rows}
        return given | {"after": rows["next_observation"], "stepped_on": stepped_on}, kept

    def event_amounts(self, rollout: Rollout, seats: Sequence[int]) -> tuple[Array, Array]:
        return self.amounts[:, :, seats], self.action[:, :, seats] >= 0

    def true_rewards(self, seat: int) -> Array:
        return self.reward[:, :, seat]


def blank_transitions(task: EnvSpec, rounds: int, worlds: int) -> Transitions:
    (zeros, entry), seats = zeros_for(task, rounds, worlds), len(task.agents)
    return Transitions(
        observation=zeros(entry, seats, task.observation.entries),
        legal=zeros(np.bool_, seats, task.actions),
        action=zeros(action_type(task.actions), seats) - 1,
        next_observation=zeros(entry, seats, task.observation.entries),
        next_legal=zeros(np.bool_, seats, task.actions),
        terminated=zeros(np.bool_, seats),
        reward=zeros(np.float32, seats),
        amounts=zeros(np.float32, seats, len(task.named_events)),
    )


def blank_rollout(task: EnvSpec, rounds: int, worlds: int, slots: int = 1) -> Rollout:
    """For an adapter to fill, or anything else that has each seat's transitions, with
    `slots` rows for each round."""
    moves = blank_transitions(task, slots * rounds, worlds) if slots else None
    return Rollout(task, blank_steps(task, rounds, worlds), moves)


def one_round(task: EnvSpec, reward: float, seats: Mapping[int, Mapping[str, Any]]) -> Rollout:
    """A round of one world, from the learner's reward and some seats' fields of `Transitions`."""
    rollout = blank_rollout(task, 1, 1)
    rollout.steps.reward[:], rollout.moves.legal[:] = reward, True
    for seat, fields in seats.items():
        for name, value in fields.items():
            getattr(rollout.moves, name)[0, 0, seat] = value
    return rollout
