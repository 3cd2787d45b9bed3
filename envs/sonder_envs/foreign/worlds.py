"""Many copies of a foreign environment behind the batch interface of training."""

import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from sonder_envs.errors import InputError, RunError
from sonder_envs.foreign.encoding import encode
from sonder_envs.foreign.matches import Arrival, open_match
from sonder_envs.foreign.recipe import Recipe
from sonder_envs.task import (
    Array,
    Player,
    Rollout,
    Transitions,
    Turn,
    blank_rollout,
    blank_transitions,
)

MOST_FALSE_STARTS = 100


class Episode:
    """Its seed and its actions are all of its state: replaying them restores any environment."""

    def __init__(self, key: int, number: int) -> None:
        self.key, self.number = key, number
        self.chance = np.random.default_rng([key, number])
        self.seed = int(self.chance.integers(2**31)) if number else key
        self.history: list[dict[int, int]] = []
        self.waiting: dict[int, Any] = {}
        """The observation of each seat that has to decide."""


class ForeignWorlds:
    """One world for each key, which seeds its first episode. `players` has each other seat's.

    The environments are closed when the worlds are dropped, or else when the process ends.
    """

    def __init__(self, recipe: Recipe, keys: Array, players: Mapping[int, Player]) -> None:
        self.recipe, self.task, self.players = recipe, recipe.task, players
        opened = ExitStack()
        weakref.finalize(self, opened.close)
        envs = [opened.enter_context(closing(recipe.build())) for _ in keys]
        self.matches = [open_match(env, self.task.agents) for env in envs]
        self.episodes = [Episode(int(key), 0) for key in keys]
        # Row 0 holds each seat's open decision, and row 1 the transition that it last completed.
        self._table = blank_transitions(self.task, 2, len(keys))
        self._returns = np.zeros((len(keys), len(self.task.agents)))
        self._decisions = np.zeros((len(keys), len(self.task.agents)), np.int64)
        self._ended = np.zeros(len(keys), bool)
        self._start(list(range(len(keys))))

    def new_rollout(self, rounds: int, moves: bool = False, prospects: bool = False) -> Rollout:
        return blank_rollout(self.task, rounds, len(self.matches), moves, prospects)

    def observe(self, rollout: Rollout, row: int) -> None:
        rollout.steps.observation[row] = self._table.observation[0, :, self.task.learner]
        rollout.steps.legal[row] = self._table.legal[0, :, self.task.learner]

    def step(self, rollout: Rollout, row: int) -> None:
        (steps, moves, _), learner, table = rollout, self.task.learner, self._table
        table.action[0, :, learner], table.action[1] = steps.action[row], -1
        self._decisions[:, learner] += 1
        self._play(self._advance(range(len(self.matches))))
        for name in ("reward", "next_observation", "next_legal", "terminated"):
            getattr(steps, name)[row] = getattr(table, name)[1, :, learner]
        if isinstance(moves, Transitions):
            for column, source in zip(moves, table, strict=True):
                column[row] = source[1]
        rounds = self._decisions[:, learner]
        steps.ended[row] = self._ended | (rounds >= self.recipe.max_rounds)
        over = np.flatnonzero(steps.ended[row])
        steps.outcome[row, over] = np.column_stack([rounds, self._returns])[over]
        self._start(self._next_episodes(over.tolist()))

    def get_state(self) -> dict[str, Any]:
        return {
            "episodes": [(e.key, e.number, list(e.history)) for e in self.episodes],
            "chance": [episode.chance.bit_generator.state for episode in self.episodes],
            "seen": self._table.observation[0].copy(),
            "memory": {seat: player.memory.copy() for seat, player in self.players.items()},
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        for world, (key, number, history) in enumerate(state["episodes"]):
            self.episodes[world] = episode = Episode(key, number)
            self._reset([world])
            for actions in history:
                self._table.action[0, world, list(actions)] = list(actions.values())
                self._decisions[world, list(actions)] += 1
                self._receive([(world, self._send(world))])
            episode.chance.bit_generator.state = state["chance"][world]
        for seat, player in self.players.items():
            player.memory[:] = state["memory"][seat]
        learner = self.task.learner
        if not np.array_equal(state["seen"][:, learner], self._table.observation[0, :, learner]):
            raise RunError(
                f"{self.recipe.function} cannot be resumed: with the same seed and actions it "
                "played another episode"
            )

    def _next_episodes(self, worlds: list[int]) -> list[int]:
        for world in worlds:
            self.episodes[world] = Episode(
                self.episodes[world].key, self.episodes[world].number + 1
            )
        return worlds

    def _start(self, worlds: list[int]) -> None:
        """Resets these worlds, and plays them up to the learner's first decision."""
        for _ in range(MOST_FALSE_STARTS):
            if not worlds:
                return
            self._play(self._reset(worlds))
            worlds = self._next_episodes([world for world in worlds if self._ended[world]])
        raise InputError(f"episodes of {self.recipe.function} end before the learner's first turn")

    def _reset(self, worlds: list[int]) -> list[int]:
        self._table.action[0, worlds] = -1
        self._returns[worlds], self._decisions[worlds], self._ended[worlds] = 0, 0, False
        return self._receive([(w, self.matches[w].reset(self.episodes[w].seed)) for w in worlds])

    def _play(self, worlds: list[int]) -> None:
        while worlds:
            worlds = self._advance(worlds)

    def _advance(self, worlds: Sequence[int]) -> list[int]:
        """The others decide, and each world takes one step."""
        table, episodes = self._table, self.episodes
        for seat, player in self.players.items():
            if asked := [world for world in worlds if seat in episodes[world].waiting]:
                turn = Turn(
                    worlds=np.array(asked),
                    observation=table.observation[0, asked, seat],
                    legal=table.legal[0, asked, seat],
                    raw=[episodes[world].waiting[seat] for world in asked],
                    first=self._decisions[asked, seat] == 0,
                    draws=np.array([episodes[world].chance.random() for world in asked]),
                )
                table.action[0, asked, seat] = player.act(turn)
                self._decisions[asked, seat] += 1
        return self._receive([(world, self._send(world)) for world in worlds])

    def _send(self, world: int) -> list[Arrival]:
        episode, chosen = self.episodes[world], self._table.action[0, world].tolist()
        episode.history.append({seat: chosen[seat] for seat in episode.waiting})
        return self.matches[world].advance(episode.history[-1])

    def _receive(self, news: list[tuple[int, list[Arrival]]]) -> list[int]:
        """Completes the transitions of those who arrive. Returns where others must move first."""
        table, learner, busy = self._table, self.task.learner, []
        for world, arrivals in news:
            waiting = {each.seat: each.observation for each in arrivals if not each.ended}
            self.episodes[world].waiting = waiting
            if not waiting or any(each.ended and each.seat == learner for each in arrivals):
                self._ended[world] = True
            elif learner not in waiting:
                busy.append(world)
        rows = [(world, *arrival) for world, arrivals in news for arrival in arrivals]
        if not rows:
            return busy
        worlds, seats, seen, masks, rewards, terminated, _ = zip(*rows, strict=True)
        place = np.array(worlds), np.array(seats)
        observation, legal = encode(self.recipe.fields, seen), self._legal(masks)
        completed = (observation, legal, rewards, terminated)
        for column in (table.observation, table.legal, table.action):
            column[1][place] = column[0][place]
        columns = (table.next_observation, table.next_legal, table.reward, table.terminated)
        for column, values in zip(columns, completed, strict=True):
            column[1][place] = values
        table.observation[0][place], table.legal[0][place] = observation, legal
        table.action[0][place] = -1
        self._returns[place] += rewards
        return busy

    def _legal(self, masks: Sequence[Any]) -> Array:
        legal = np.ones((len(masks), self.task.actions), bool)
        if given := [row for row, mask in enumerate(masks) if mask is not None]:
            legal[given] = [masks[row] for row in given]
            # A last observation may allow nothing, and still has to have a value.
            legal[~legal.any(1)] = True
        return legal
