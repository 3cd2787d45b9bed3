"""Many copies of a PettingZoo environment as a `VectorEnv`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sonder_envs.adapters.arrivals import Arrival
from sonder_envs.adapters.config import PettingZooConfig, faults_of
from sonder_envs.adapters.copies import Copies
from sonder_envs.adapters.encoding import blame, encode
from sonder_envs.adapters.episodes import Episode, PettingZooTurn
from sonder_envs.adapters.ledger import OPEN, Ledger
from sonder_envs.adapters.pictures import encode_pictures
from sonder_envs.adapters.random_play import MOST_STEPS_BETWEEN_TURNS
from sonder_envs.arrays import Array
from sonder_envs.errors import InputError, RunError
from sonder_envs.rollout import Rollout
from sonder_envs.transitions import blank_rollout, blank_transitions
from sonder_envs.vector_env import Actor

MOST_FALSE_STARTS = 100


class PettingZooVectorEnv:
    """One world for each key, which seeds its first episode.

    A round lasts until a learner that has decided in it is to decide again, so each learner has at
    most one turn in it. An episode ends when all the learners have left, or after `max_rounds`. In
    a turn-based episode's last round a seat can complete two transitions, so there the record has
    two rows for each round.
    """

    def __init__(self, recipe: PettingZooConfig, keys: Array) -> None:
        self.recipe, self.task = recipe, recipe.task
        self.scripts: dict[int, Actor] = {}
        self._has_events = bool(self.task.named_events)
        self._copies = Copies(recipe, len(keys))
        self.episodes = [Episode(int(key), 0) for key in keys]
        self._learners = frozenset(self.task.learners)
        slots = 2 if self._copies.in_turns else 1
        self._ledger = Ledger(blank_transitions(self.task, 1 + slots, len(keys)))
        self._table = self._ledger.table
        self._pictures: Ledger | None = None
        if self.task.pictures:
            # It has a seat for each learner alone.
            theirs = self.task.acting.model_copy(update={"agents": self.task.learners})
            self._pictures = Ledger(blank_transitions(theirs, 1 + slots, len(keys)))
        self._is_read = ~np.isin(range(len(self.task.agents)), recipe.unread)
        self._returns = np.zeros((len(keys), len(self.task.agents)))
        self._decisions = np.zeros((len(keys), len(self.task.agents)), np.int64)

    def local_env(self, world: int) -> Any:
        """That world's own environment, which must not be in a worker process."""
        return self._copies.local_envs[world]

    def stagger(self, shares: Array) -> None:
        """Its episodes' lengths are not known."""

    def start(self) -> Iterator[PettingZooTurn]:
        with faults_of(self.recipe.function, RunError):
            yield from self._start(list(range(len(self.episodes))))

    def new_rollout(self, rounds: int, moves: bool = False, lookahead: bool = False) -> Rollout:
        return blank_rollout(self.task, rounds, len(self.episodes), self._ledger.slots * moves)

    def round(self, rollout: Rollout, row: int) -> Iterator[PettingZooTurn]:
        steps, longest = rollout.steps, self.recipe.max_rounds
        for ledger in filter(None, (self._ledger, self._pictures)):
            ledger.begin_round()
        with faults_of(self.recipe.function, RunError):
            yield from self._play(list(range(len(self.episodes))))
            steps.ended[row] = [each.is_over or each.rounds >= longest for each in self.episodes]
            over = np.flatnonzero(steps.ended[row]).tolist()
            self._settle(over)
            self._ledger.write_steps(steps, row, self.task.learner)
            if rollout.moves:
                self._ledger.write_moves(rollout.moves, row)
            if self._pictures and rollout.views:
                self._pictures.write_views(rollout.views, row, len(steps.ended))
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

    def _replay(self, histories: Sequence[Sequence[Mapping[int, Any]]]) -> Iterator[PettingZooTurn]:
        """The others are asked again, so that one with a memory gets it back."""
        self._reset(list(range(len(histories))))
        for step in range(max(map(len, histories))):
            worlds = [world for world, history in enumerate(histories) if step < len(history)]
            yield from self._ask(worlds, self.task.frozen)
            for world in worlds:
                self.episodes[world].chosen = actions = dict(histories[world][step])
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
        for ledger in filter(None, (self._ledger, self._pictures)):
            ledger.table.action[OPEN, worlds] = -1
        self._returns[worlds], self._decisions[worlds] = 0, 0
        return self._receive(
            self._copies.call("reset", {w: (self.episodes[w].seed,) for w in worlds})
        )

    def _play(self, worlds: list[int]) -> Iterator[PettingZooTurn]:
        for _ in range(MOST_STEPS_BETWEEN_TURNS):
            if not worlds:
                return
            yield from self._ask(worlds, range(len(self.task.agents)))
            worlds = self._step(worlds)
        raise InputError(f"the learner has had no turn for {MOST_STEPS_BETWEEN_TURNS:,} steps")

    def _ask(self, worlds: Sequence[int], seats: Sequence[int]) -> Iterator[PettingZooTurn]:
        due = set().union(*(self.episodes[world].waiting for world in worlds))
        for seat in filter(due.__contains__, seats):
            asked = np.array([world for world in worlds if seat in self.episodes[world].waiting])
            yield self._turn(seat, asked)
            self._decisions[asked, seat] += 1

    def _turn(self, seat: int, worlds: Array) -> PettingZooTurn:
        episodes, controls = [self.episodes[w] for w in worlds], self._copies.controls[seat]
        if self._is_read[seat]:
            seen = self._table.observation[OPEN, worlds, seat]
            legal = self._table.legal[OPEN, worlds, seat]
        else:
            seen = np.zeros((len(worlds), 0), np.float32)
            legal = _legal([each.waiting[seat].mask for each in episodes], controls.size)
        first = self._decisions[worlds, seat] == 0
        turn = PettingZooTurn(seat, worlds, episodes, first, controls, seen, legal)
        if self._pictures and seat in self._learners:
            turn.picture = self._pictures.table.observation[
                OPEN, worlds, self.task.learners.index(seat)
            ]
        return turn

    def _step(self, worlds: Sequence[int]) -> list[int]:
        sent, rows, is_read = {}, [], self._is_read.tolist()
        for world in worlds:
            episode = self.episodes[world]
            actions = {seat: episode.chosen[seat] for seat in episode.waiting}
            episode.record(actions, self._learners)
            sent[world] = (actions,)
            rows += [(world, s, each if is_read[s] else 0) for s, each in actions.items()]
        in_worlds, seats, numbers = np.array(rows).T
        self._table.action[OPEN, in_worlds, seats] = numbers
        if self._pictures:
            self._pictures.table.action[OPEN] = self._table.action[OPEN][:, self.task.learners]
        return self._receive(self._copies.call("advance", sent))

    def _receive(self, news: Mapping[int, list[Arrival]]) -> list[int]:
        """Takes in those who arrive. Returns the worlds whose round goes on."""
        learners, busy = self._learners, []
        rows: list[tuple[Any, ...]] = []
        returning: list[tuple[Any, ...]] = []
        for world, arrivals in news.items():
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
                    episode.waiting[each.seat] = each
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
        for world, arrivals in self._copies.call("cut_off", dict.fromkeys(worlds, ())).items():
            episode, decisions = self.episodes[world], self._decisions[world]
            early = () if episode.is_over else episode.ahead
            unpaid = {seat for seat in early if decisions[seat] > self.recipe.max_rounds}
            unpaid |= self._learners & episode.left
            rows += [(world, *each) for each in arrivals if each.seat not in unpaid]
        self._complete(rows)

    def _complete(self, rows: Sequence[tuple[Any, ...]]) -> None:
        """Completes the open transitions of those who arrive. A row is a world and an arrival."""
        if not rows:
            return
        worlds, seats, seen, masks, rewards, terminated, _, events = zip(*rows, strict=True)
        place, paid = (np.array(worlds), np.array(seats)), np.array(rewards)
        self._returns[place] += paid
        outcome = {"reward": paid, "terminated": np.array(terminated)}
        if self._has_events:
            outcome["amounts"] = np.array([self.task.amounts(each) for each in events])
        observation, legal = self._read(place[1], seen, masks)
        self._ledger.arrive(place, observation, legal, **outcome)
        view, learners = self.task.pictures, self.task.learners
        if view and self._pictures and (own := np.flatnonzero(np.isin(seats, learners))).size:
            frames = encode_pictures(view, self.recipe.fields, [seen[row] for row in own])
            theirs = place[0][own], np.searchsorted(learners, place[1][own])
            self._pictures.arrive(theirs, frames, legal[own])

    def _read(self, seats: Array, seen: Sequence[Any], masks: Sequence[Any]) -> tuple[Array, Array]:
        """Observations and masks as the networks take them."""
        task = self.task
        if self._is_read.all() and not self.recipe.own_fields:
            return self._encoded(task.learner, seats, seen), _legal(masks, task.actions)
        observation = np.zeros(
            (len(seats), task.observation.entries), self._table.observation.dtype
        )
        legal = ~self._is_read[seats, None] & np.ones(task.actions, bool)
        for seat in np.unique(seats[self._is_read[seats]]):
            rows, size = np.flatnonzero(seats == seat).tolist(), self._copies.controls[seat].size
            observation[rows] = self._encoded(seat, seats[rows], [seen[row] for row in rows])
            legal[rows, :size] = _legal([masks[row] for row in rows], size)
        return observation, legal

    def _encoded(self, reader: int, seats: Array, seen: Sequence[Any]) -> Array:
        fields = self.recipe.fields_at(reader)
        try:
            return encode(fields, seen)
        except InputError:
            blame(fields, seen, [self.task.agents[seat] for seat in seats])
            raise


def _legal(masks: Sequence[Any], actions: int) -> Array:
    legal = np.ones((len(masks), actions), bool)
    if given := [row for row, mask in enumerate(masks) if mask is not None]:
        legal[given] = [masks[row] for row in given]
        # A last observation may allow nothing, and still has to have a value.
        legal[~legal.any(1)] = True
    return legal
