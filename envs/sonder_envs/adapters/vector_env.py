"""Many copies of a PettingZoo environment as a `VectorEnv`."""

import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from sonder_envs.adapters.config import PettingZooConfig, faults_of
from sonder_envs.adapters.encoding import blame, encode
from sonder_envs.adapters.episodes import Episode, PettingZooTurn
from sonder_envs.adapters.ledger import OPEN, Ledger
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

    A round lasts until a learner that has decided in it is to decide again, so each learner has at
    most one turn in it. An episode ends when all the learners have left, or after `max_rounds`. In
    a turn-based episode's last round a seat can complete two transitions, so there the record has
    two rows for each round.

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
        self._learners = frozenset(self.task.learners)
        slots = 2 if is_turn_based(envs[0]) else 1
        self._ledger = Ledger(blank_transitions(self.task, 1 + slots, len(keys)))
        self._table = self._ledger.table
        self._returns = np.zeros((len(keys), len(self.task.agents)))
        self._decisions = np.zeros((len(keys), len(self.task.agents)), np.int64)

    def script(self, name: str) -> Actor:
        raise InputError(f"a PettingZoo environment has no script {name!r}")

    def stagger(self, shares: Array) -> None:
        """Its episodes' lengths are not known."""

    def start(self) -> Iterator[PettingZooTurn]:
        with faults_of(self.recipe.function, RunError):
            yield from self._start(list(range(len(self.matches))))

    def new_rollout(self, rounds: int, moves: bool = False, lookahead: bool = False) -> Rollout:
        return blank_rollout(self.task, rounds, len(self.matches), self._ledger.slots * moves)

    def round(self, rollout: Rollout, row: int) -> Iterator[PettingZooTurn]:
        steps, longest = rollout.steps, self.recipe.max_rounds
        self._ledger.begin_round()
        with faults_of(self.recipe.function, RunError):
            yield from self._play(list(range(len(self.matches))))
            steps.ended[row] = [each.is_over or each.rounds >= longest for each in self.episodes]
            over = np.flatnonzero(steps.ended[row]).tolist()
            self._settle(over)
            self._ledger.write_steps(steps, row, self.task.learner)
            if rollout.moves:
                self._ledger.write_moves(rollout.moves, row)
            if over:
                steps.outcome[row, over, 0] = [self.episodes[world].rounds for world in over]
                steps.outcome[row, over, 1:] = self._returns[over]
                yield from self._start(self._next_episodes(over))

    def get_state(self) -> dict[str, Any]:
        return {
            "episodes": [(e.key, e.number, list(e.history)) for e in self.episodes],
            "seen": self._table.observation[OPEN].copy(),
        }

    def restore(self, state: Mapping[str, Any]) -> Iterator[PettingZooTurn]:
        self.episodes = [Episode(int(key), int(number)) for key, number, _ in state["episodes"]]
        with faults_of(self.recipe.function, RunError):
            yield from self._replay([history for _, _, history in state["episodes"]])
        due = [[seat in each.waiting for seat in self.task.learners] for each in self.episodes]
        then, now = (
            seen[:, self.task.learners][np.array(due)]
            for seen in (state["seen"], self._table.observation[OPEN])
        )
        if not np.array_equal(then, now):
            raise RunError(
                f"{self.recipe.function} cannot be resumed: with the same seed and actions it "
                "played another episode"
            )

    def _replay(self, histories: Sequence[Sequence[Mapping[int, int]]]) -> Iterator[PettingZooTurn]:
        """The others are asked again, so that one with a memory gets it back."""
        self._reset(list(range(len(histories))))
        for step in range(max(map(len, histories))):
            worlds = [world for world, history in enumerate(histories) if step < len(history)]
            yield from self._ask(worlds, self.task.frozen)
            for world in worlds:
                actions = histories[world][step]
                self._table.action[OPEN, world, list(actions)] = list(actions.values())
                self._decisions[world, list(self._learners.intersection(actions))] += 1
            self._step(worlds)

    def _next_episodes(self, worlds: list[int]) -> list[int]:
        for world in worlds:
            self.episodes[world] = Episode(
                self.episodes[world].key, self.episodes[world].number + 1
            )
        return worlds

    def _start(self, worlds: list[int]) -> Iterator[PettingZooTurn]:
        """Resets these worlds, and plays them up to a learner's first decision."""
        for _ in range(MOST_FALSE_STARTS):
            if not worlds:
                return
            yield from self._play(self._reset(worlds))
            worlds = self._next_episodes([each for each in worlds if self.episodes[each].is_over])
        raise InputError("its episodes end before the learner's first turn")

    def _reset(self, worlds: list[int]) -> list[int]:
        self._table.action[OPEN, worlds] = -1
        self._returns[worlds], self._decisions[worlds] = 0, 0
        return self._receive([(w, self.matches[w].reset(self.episodes[w].seed)) for w in worlds])

    def _play(self, worlds: list[int]) -> Iterator[PettingZooTurn]:
        for _ in range(MOST_STEPS_BETWEEN_TURNS):
            if not worlds:
                return
            yield from self._ask(worlds, range(len(self.task.agents)))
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
        episode, chosen = self.episodes[world], self._table.action[OPEN, world].tolist()
        episode.record({seat: chosen[seat] for seat in episode.waiting}, self._learners)
        return self.matches[world].advance(episode.history[-1])

    def _receive(self, news: list[tuple[int, list[Arrival]]]) -> list[int]:
        """Takes in those who arrive. Returns the worlds whose round goes on."""
        learners, busy = self._learners, []
        rows: list[tuple[Any, ...]] = []
        returning: list[tuple[Any, ...]] = []
        for world, arrivals in news:
            episode, gone = self.episodes[world], set()
            episode.waiting = {}
            for each in arrivals:
                if each.seat not in gone:
                    rows.append((world, *each))
                elif learners <= episode.left:
                    continue
                else:
                    returning.append((world, *each))
                if each.ended:
                    gone.add(each.seat)
                    episode.left.add(each.seat)
                else:
                    episode.waiting[each.seat] = each.observation
                    episode.left.discard(each.seat)
            if not episode.waiting or learners <= episode.left:
                episode.is_over = True
            elif not episode.is_between_rounds(learners):
                busy.append(world)
        self._complete(rows)
        self._complete(returning)
        return busy

    def _settle(self, worlds: list[int]) -> None:
        """Where an episode ends between two turns of another seat, pays it what it is owed.

        A seat ahead of the learner has by then begun the round after the last, which is left out.
        """
        rows = []
        for world in worlds:
            episode, decisions = self.episodes[world], self._decisions[world]
            early = () if episode.is_over else episode.ahead
            unpaid = {seat for seat in early if decisions[seat] > self.recipe.max_rounds}
            unpaid |= self._learners & episode.left
            arrivals = self.matches[world].cut_off()
            rows += [(world, *each) for each in arrivals if each.seat not in unpaid]
        self._complete(rows)

    def _complete(self, rows: Sequence[tuple[Any, ...]]) -> None:
        """Completes the open transitions of those who arrive. A row is a world and an arrival."""
        if not rows:
            return
        fields = self.recipe.fields
        worlds, seats, seen, masks, rewards, terminated, _, events = zip(*rows, strict=True)
        try:
            observation, legal = encode(fields, seen), self._legal(masks)
        except InputError:
            blame(fields, seen, [self.task.agents[seat] for seat in seats])
            raise
        place, paid = (np.array(worlds), np.array(seats)), np.array(rewards)
        self._returns[place] += paid
        outcome = {"reward": paid, "terminated": np.array(terminated)}
        if self._has_events:
            outcome["amounts"] = np.array([self.task.amounts(each) for each in events])
        self._ledger.arrive(place, observation, legal, **outcome)

    def _legal(self, masks: Sequence[Any]) -> Array:
        legal = np.ones((len(masks), self.task.actions), bool)
        if given := [row for row, mask in enumerate(masks) if mask is not None]:
            legal[given] = [masks[row] for row in given]
            # A last observation may allow nothing, and still has to have a value.
            legal[~legal.any(1)] = True
        return legal
