"""Many copies of a foreign environment behind the batch interface of training."""

import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from sonder_envs.errors import InputError, RunError
from sonder_envs.foreign.encoding import blame, encode
from sonder_envs.foreign.generators import hashed
from sonder_envs.foreign.matches import Arrival, open_match
from sonder_envs.foreign.recipe import Recipe, faults_of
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
MOST_STEPS_BETWEEN_TURNS = 10_000


class Episode:
    """Its seed and its actions are all of its state: replaying them restores any environment."""

    def __init__(self, key: int, number: int) -> None:
        self.key, self.number = key, number
        self.seed = int(np.random.default_rng([key, number]).integers(2**31)) if number else key
        self.history: list[dict[int, int]] = []
        self.waiting: dict[int, Any] = {}
        """The observation of each seat that has to decide."""

    def draw(self, seat: int) -> float:
        """In [0, 1), for a frozen agent's decision. It is independent of the episode's seed."""
        return hashed("player", self.key, self.number, len(self.history), seat) * 2.0**-53


class ForeignWorlds:
    """One world for each key, which seeds its first episode. `players` has each other seat's.

    An episode ends when the learner's does, or after `max_rounds` of its decisions. In a
    turn-based episode's last round another seat can complete two transitions: the rollout gets
    the later one, with the rewards of both.

    The environments are closed when the worlds are dropped, or else when the process ends.
    """

    def __init__(self, recipe: Recipe, keys: Array, players: Mapping[int, Player]) -> None:
        self.recipe, self.task, self.players = recipe, recipe.task, players
        opened = ExitStack()
        weakref.finalize(self, opened.close)
        envs = [opened.enter_context(closing(recipe.build())) for _ in keys]
        self.matches = [open_match(env, self.task.agents, recipe.generators) for env in envs]
        self.episodes = [Episode(int(key), 0) for key in keys]
        # Row 0 holds each seat's open decision, and row 1 the transition that it last completed.
        self._table = blank_transitions(self.task, 2, len(keys))
        self._returns = np.zeros((len(keys), len(self.task.agents)))
        self._decisions = np.zeros((len(keys), len(self.task.agents)), np.int64)
        self._ended = np.zeros(len(keys), bool)
        with faults_of(recipe.function, RunError):
            self._start(list(range(len(keys))))

    def new_rollout(self, rounds: int, moves: bool = False, prospects: bool = False) -> Rollout:
        return blank_rollout(self.task, rounds, len(self.matches), moves, prospects)

    def observe(self, rollout: Rollout, row: int) -> None:
        rollout.steps.observation[row] = self._table.observation[0, :, self.task.learner]
        rollout.steps.legal[row] = self._table.legal[0, :, self.task.learner]

    def step(self, rollout: Rollout, row: int) -> None:
        with faults_of(self.recipe.function, RunError):
            self._step(rollout, row)

    def _step(self, rollout: Rollout, row: int) -> None:
        (steps, moves, _), learner, table = rollout, self.task.learner, self._table
        table.action[0, :, learner], table.action[1] = steps.action[row], -1
        self._decisions[:, learner] += 1
        self._play(self._advance(range(len(self.matches))))
        rounds = self._decisions[:, learner]
        steps.ended[row] = self._ended | (rounds >= self.recipe.max_rounds)
        over = np.flatnonzero(steps.ended[row]).tolist()
        self._settle(over)
        for name in ("reward", "next_observation", "next_legal", "terminated"):
            getattr(steps, name)[row] = getattr(table, name)[1, :, learner]
        if isinstance(moves, Transitions):
            for column, source in zip(moves, table, strict=True):
                column[row] = source[1]
        if over:
            steps.outcome[row, over] = np.column_stack([rounds, self._returns])[over]
            self._start(self._next_episodes(over))

    def get_state(self) -> dict[str, Any]:
        return {
            "episodes": [(e.key, e.number, list(e.history)) for e in self.episodes],
            "seen": self._table.observation[0].copy(),
            "memory": {seat: player.memory.copy() for seat, player in self.players.items()},
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.episodes = [Episode(int(key), int(number)) for key, number, _ in state["episodes"]]
        with faults_of(self.recipe.function, RunError):
            self._replay([history for _, _, history in state["episodes"]])
        for seat, player in self.players.items():
            player.memory[:] = state["memory"][seat]
        learner = self.task.learner
        if not np.array_equal(state["seen"][:, learner], self._table.observation[0, :, learner]):
            raise RunError(
                f"{self.recipe.function} cannot be resumed: with the same seed and actions it "
                "played another episode"
            )

    def _replay(self, histories: Sequence[Sequence[Mapping[int, int]]]) -> None:
        """The others are asked again, so that one with a memory gets it back."""
        learner = self.task.learner
        self._reset(list(range(len(histories))))
        for step in range(max(map(len, histories))):
            worlds = [world for world, history in enumerate(histories) if step < len(history)]
            self._ask(worlds)
            for world in worlds:
                actions = histories[world][step]
                self._table.action[0, world, list(actions)] = list(actions.values())
                self._decisions[world, learner] += learner in actions
            self._receive([(world, self._send(world)) for world in worlds])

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
        raise InputError("its episodes end before the learner's first turn")

    def _reset(self, worlds: list[int]) -> list[int]:
        self._table.action[0, worlds] = -1
        self._returns[worlds], self._decisions[worlds], self._ended[worlds] = 0, 0, False
        return self._receive([(w, self.matches[w].reset(self.episodes[w].seed)) for w in worlds])

    def _play(self, worlds: list[int]) -> None:
        for _ in range(MOST_STEPS_BETWEEN_TURNS):
            if not worlds:
                return
            worlds = self._advance(worlds)
        raise InputError(f"the learner has had no turn for {MOST_STEPS_BETWEEN_TURNS:,} steps")

    def _advance(self, worlds: Sequence[int]) -> list[int]:
        """The others decide, and each world takes one step."""
        self._ask(worlds)
        return self._receive([(world, self._send(world)) for world in worlds])

    def _ask(self, worlds: Sequence[int]) -> None:
        table, episodes = self._table, self.episodes
        for seat, player in self.players.items():
            if asked := [world for world in worlds if seat in episodes[world].waiting]:
                turn = Turn(
                    worlds=np.array(asked),
                    observation=table.observation[0, asked, seat],
                    legal=table.legal[0, asked, seat],
                    raw=[episodes[world].waiting[seat] for world in asked],
                    first=self._decisions[asked, seat] == 0,
                    draws=np.array([episodes[world].draw(seat) for world in asked]),
                )
                table.action[0, asked, seat] = player.act(turn)
                self._decisions[asked, seat] += 1

    def _send(self, world: int) -> list[Arrival]:
        episode, chosen = self.episodes[world], self._table.action[0, world].tolist()
        episode.history.append({seat: chosen[seat] for seat in episode.waiting})
        return self.matches[world].advance(episode.history[-1])

    def _receive(self, news: list[tuple[int, list[Arrival]]]) -> list[int]:
        """Takes in those who arrive. Returns the worlds where others must move first."""
        learner, busy = self.task.learner, []
        rows: list[tuple[Any, ...]] = []
        returning: list[tuple[Any, ...]] = []
        for world, arrivals in news:
            waiting, gone = {}, []
            for each in arrivals:
                if each.seat not in gone:
                    rows.append((world, *each))
                elif learner not in gone:
                    returning.append((world, *each))
                if each.ended:
                    gone.append(each.seat)
                else:
                    waiting[each.seat] = each.observation
            self.episodes[world].waiting = waiting
            if not waiting or learner in gone:
                self._ended[world] = True
            elif learner not in waiting:
                busy.append(world)
        self._complete(rows)
        self._complete(returning)
        return busy

    def _settle(self, worlds: list[int]) -> None:
        """Where an episode ends between two turns of another seat, pays it what it is owed.

        A seat ahead of the learner has by then begun the round after the last, which is left out.
        """
        rows = [
            (world, *each)
            for world in worlds
            for each in self.matches[world].cut_off()
            if each.seat != self.task.learner
            and (self._ended[world] or self._decisions[world, each.seat] <= self.recipe.max_rounds)
        ]
        self._complete(rows)

    def _complete(self, rows: Sequence[tuple[Any, ...]]) -> None:
        """Completes the open transitions of those who arrive. A row is a world and an arrival."""
        if not rows:
            return
        table, fields = self._table, self.recipe.fields
        worlds, seats, seen, masks, rewards, terminated, _ = zip(*rows, strict=True)
        try:
            observation, legal = encode(fields, seen), self._legal(masks)
        except InputError:
            blame(fields, seen, [self.task.agents[seat] for seat in seats])
            raise
        place, paid = (np.array(worlds), np.array(seats)), np.array(rewards)
        self._returns[place] += paid
        moved = table.action[0][place] >= 0
        moved = slice(None) if moved.all() else moved
        done = place[0][moved], place[1][moved]
        earlier = np.where(table.action[1][done] >= 0, table.reward[1][done], 0)
        table.reward[1][done] = earlier + paid[moved]
        for column in (table.observation, table.legal, table.action):
            column[1][done] = column[0][done]
        table.next_observation[1][done], table.next_legal[1][done] = (
            observation[moved],
            legal[moved],
        )
        table.terminated[1][done] = np.array(terminated)[moved]
        table.observation[0][place], table.legal[0][place] = observation, legal
        table.action[0][place] = -1

    def _legal(self, masks: Sequence[Any]) -> Array:
        legal = np.ones((len(masks), self.task.actions), bool)
        if given := [row for row, mask in enumerate(masks) if mask is not None]:
            legal[given] = [masks[row] for row in given]
            # A last observation may allow nothing, and still has to have a value.
            legal[~legal.any(1)] = True
        return legal
