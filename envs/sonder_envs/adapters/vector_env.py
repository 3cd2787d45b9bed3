"""Many copies of a PettingZoo environment as a `VectorEnv`."""

import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from sonder_envs.adapters.config import PettingZooConfig, faults_of
from sonder_envs.adapters.encoding import blame, encode
from sonder_envs.adapters.episodes import Episode, PettingZooTurn
from sonder_envs.adapters.matches import Arrival, is_turn_based, open_match
from sonder_envs.arrays import Array
from sonder_envs.errors import InputError, RunError
from sonder_envs.rollout import Rollout
from sonder_envs.transitions import blank_rollout, blank_transitions
from sonder_envs.vector_env import Actor

MOST_FALSE_STARTS = 100
MOST_STEPS_BETWEEN_TURNS = 10_000


class PettingZooVectorEnv:
    """One world for each key, which seeds its first episode.

    An episode ends when the learner's does, or after `max_rounds` of its decisions. In a
    turn-based episode's last round another seat can complete two transitions, so there the record
    has two rows for each round.

    The environments are closed when the worlds are dropped, or else when the process ends.
    """

    def __init__(self, recipe: PettingZooConfig, keys: Array) -> None:
        self.recipe, self.task = recipe, recipe.task
        self.scripts: dict[int, Actor] = {}
        self._has_events = bool(self.task.named_events)
        opened = ExitStack()
        weakref.finalize(self, opened.close)
        envs = [opened.enter_context(closing(recipe.build())) for _ in keys]
        self.matches = [open_match(env, self.task.agents, recipe.generators) for env in envs]
        self.episodes = [Episode(int(key), 0) for key in keys]
        self._slots = 2 if is_turn_based(envs[0]) else 1
        # Row 0 holds each seat's open decision, and the next those that it completed in this
        # round, the latest first.
        self._table = blank_transitions(self.task, 3, len(keys))
        self._returns = np.zeros((len(keys), len(self.task.agents)))
        self._decisions = np.zeros((len(keys), len(self.task.agents)), np.int64)
        self._ended = np.zeros(len(keys), bool)

    def start(self) -> Iterator[PettingZooTurn]:
        with faults_of(self.recipe.function, RunError):
            yield from self._start(list(range(len(self.matches))))

    def new_rollout(self, rounds: int, moves: bool = False, lookahead: bool = False) -> Rollout:
        return blank_rollout(self.task, rounds, len(self.matches), self._slots * moves)

    def round(self, rollout: Rollout, row: int) -> Iterator[PettingZooTurn]:
        steps, learner, table = rollout.steps, self.task.learner, self._table
        steps.observation[row] = table.observation[0, :, learner]
        steps.legal[row] = table.legal[0, :, learner]
        for column in table if self._slots > 1 else ():
            column[2] = 0
        table.action[1:] = -1
        with faults_of(self.recipe.function, RunError):
            everywhere = range(len(self.matches))
            yield from self._ask(everywhere, range(len(self.task.agents)))
            steps.action[row] = table.action[0, :, learner]
            yield from self._play(self._step(everywhere))
            rounds = self._decisions[:, learner]
            steps.ended[row] = self._ended | (rounds >= self.recipe.max_rounds)
            over = np.flatnonzero(steps.ended[row]).tolist()
            self._settle(over)
            for name in ("reward", "next_observation", "next_legal", "terminated"):
                getattr(steps, name)[row] = getattr(table, name)[1, :, learner]
            for column, source in zip(rollout.moves or (), table, strict=False):
                column[row * self._slots : (row + 1) * self._slots] = source[self._slots : 0 : -1]
            if over:
                steps.outcome[row, over] = np.column_stack([rounds, self._returns])[over]
                yield from self._start(self._next_episodes(over))

    def get_state(self) -> dict[str, Any]:
        return {
            "episodes": [(e.key, e.number, list(e.history)) for e in self.episodes],
            "seen": self._table.observation[0].copy(),
        }

    def restore(self, state: Mapping[str, Any]) -> Iterator[PettingZooTurn]:
        self.episodes = [Episode(int(key), int(number)) for key, number, _ in state["episodes"]]
        with faults_of(self.recipe.function, RunError):
            yield from self._replay([history for _, _, history in state["episodes"]])
        learner = self.task.learner
        if not np.array_equal(state["seen"][:, learner], self._table.observation[0, :, learner]):
            raise RunError(
                f"{self.recipe.function} cannot be resumed: with the same seed and actions it "
                "played another episode"
            )

    def _replay(self, histories: Sequence[Sequence[Mapping[int, int]]]) -> Iterator[PettingZooTurn]:
        """The others are asked again, so that one with a memory gets it back."""
        learner = self.task.learner
        self._reset(list(range(len(histories))))
        for step in range(max(map(len, histories))):
            worlds = [world for world, history in enumerate(histories) if step < len(history)]
            yield from self._ask(worlds, self.task.others)
            for world in worlds:
                actions = histories[world][step]
                self._table.action[0, world, list(actions)] = list(actions.values())
                self._decisions[world, learner] += learner in actions
            self._step(worlds)

    def _next_episodes(self, worlds: list[int]) -> list[int]:
        for world in worlds:
            self.episodes[world] = Episode(
                self.episodes[world].key, self.episodes[world].number + 1
            )
        return worlds

    def _start(self, worlds: list[int]) -> Iterator[PettingZooTurn]:
        """Resets these worlds, and plays them up to the learner's first decision."""
        for _ in range(MOST_FALSE_STARTS):
            if not worlds:
                return
            yield from self._play(self._reset(worlds))
            worlds = self._next_episodes([world for world in worlds if self._ended[world]])
        raise InputError("its episodes end before the learner's first turn")

    def _reset(self, worlds: list[int]) -> list[int]:
        self._table.action[0, worlds] = -1
        self._returns[worlds], self._decisions[worlds], self._ended[worlds] = 0, 0, False
        return self._receive([(w, self.matches[w].reset(self.episodes[w].seed)) for w in worlds])

    def _play(self, worlds: list[int]) -> Iterator[PettingZooTurn]:
        for _ in range(MOST_STEPS_BETWEEN_TURNS):
            if not worlds:
                return
            yield from self._ask(worlds, self.task.others)
            worlds = self._step(worlds)
        raise InputError(f"the learner has had no turn for {MOST_STEPS_BETWEEN_TURNS:,} steps")

    def _ask(self, worlds: Sequence[int], seats: Sequence[int]) -> Iterator[PettingZooTurn]:
        for seat in seats:
            if asked := [world for world in worlds if seat in self.episodes[world].waiting]:
                episodes, places = [self.episodes[world] for world in asked], np.array(asked)
                first = self._decisions[places, seat] == 0
                yield PettingZooTurn(seat, places, episodes, self._table, first)
                self._decisions[places, seat] += 1

    def _step(self, worlds: Sequence[int]) -> list[int]:
        return self._receive([(world, self._send(world)) for world in worlds])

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
        worlds, seats, seen, masks, rewards, terminated, _, events = zip(*rows, strict=True)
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
        if (again := table.action[1][done] >= 0).any():
            twice = done[0][again], done[1][again]
            for column in table:
                column[2][twice] = column[1][twice]
        table.reward[1][done] = paid[moved]
        if self._has_events:
            table.amounts[1][done] = np.array([self.task.amounts(each) for each in events])[moved]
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
