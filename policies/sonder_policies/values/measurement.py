"""Measuring the values of agents in one seat of an environment."""

from collections.abc import Iterator, Mapping

import numpy as np

from sonder_envs.arrays import Array, Rows
from sonder_envs.vector_env import Actor
from sonder_policies.actors.frozen import RandomActor
from sonder_policies.collection.collector import Collector
from sonder_policies.problem import Problem
from sonder_policies.rng import episode_keys, stream
from sonder_policies.values.decisions import Actors
from sonder_policies.values.events import event_names, valued_transitions
from sonder_policies.values.posterior import MOST_MOVES, sample_posterior
from sonder_policies.values.seat_model import WORLDS, SeatModel
from sonder_policies.values.verdicts import FEWEST_DECISIONS, Evidence, Values, verdict_on

SURVEY_ROUNDS = 256
LONGEST_SPELL = 4


class SeatJudge:
    """It learns the seat once, and can then judge any agent's moves in it."""

    def __init__(self, problem: Problem, seat: int, actors: Actors, seed: int, rounds: int) -> None:
        self.problem = problem
        self.others = others = {problem.task.learner: RandomActor(), **actors(WORLDS)}
        self.seed, names = seed, np.array(event_names(problem.task))
        plays = [_survey(problem, seat, others | own, seed) for own in ({}, {seat: RandomActor()})]
        amounts = np.vstack([amounts[kept] for amounts, kept in plays])
        # What never happens, or always does, gives the agent nothing to choose.
        varies = (amounts != amounts[:1]).any(0)
        self.names, self.unseen = names[varies].tolist(), names[~varies].tolist()
        units = _units(amounts[:, varies], *plays[1], varies)
        self.model = SeatModel(problem.task, seat, np.flatnonzero(varies), units, rounds, seed)

    def learning(self) -> Iterator[int]:
        """Learns the seat, and yields the rounds played so far. It must be run to its end."""
        if self.names:
            yield from self.model.learning(self.problem, self.others)

    def values(self, moves: Rows) -> Values:
        return verdict_on(self.evidence(moves))

    def evidence(self, moves: Rows) -> Evidence:
        random, count = stream(self.seed, "posterior"), len(moves["action"])
        if count < FEWEST_DECISIONS or not self.names:
            return Evidence([], np.empty((0, 0)), False, count, {}, [*self.names, *self.unseen])
        chosen = np.sort(random.permutation(count)[:MOST_MOVES])
        moves = {name: array[chosen] for name, array in moves.items()}
        posterior, chance = (
            sample_posterior(self.model, moves, random),
            np.log(moves["legal"].sum(-1)),
        )
        gain = chance - posterior.surprise
        # Each fitted figure buys about a nat by luck alone.
        luck = len(self.names) + 3 + 3 * gain.std() * np.sqrt(len(gain))
        entropies = {"model": float(posterior.surprise.mean()), "chance": float(chance.mean())}
        return Evidence(
            self.names,
            posterior.rewards,
            bool(gain.sum() > luck),
            count,
            entropies,
            self.unseen,
        )


def _survey(
    problem: Problem, seat: int, actors: Mapping[int, Actor], seed: int
) -> tuple[Array, Array]:
    collector = Collector(problem, episode_keys(seed, "survey", WORLDS), actors)
    rows, kept = valued_transitions(collector.play(SURVEY_ROUNDS, moves=True), seat)
    return rows["amounts"], kept


def _units(amounts: Array, in_order: Array, kept: Array, columns: Array) -> Array:
    """Each event's usual amount, times how many rounds in a row it tends to last in random play.

    A state that can be kept up pays again and again, so a smaller reward for it matters as much.
    """
    usual = np.sqrt((amounts**2).sum(0) / np.count_nonzero(amounts, axis=0))
    happens = in_order.swapaxes(0, 1)[kept.T][:, columns] != 0
    stops = (happens[:-1] & ~happens[1:]).sum(0)
    return usual * ((happens.sum(0) + 1) / (stops + 1)).clip(1, LONGEST_SPELL)
