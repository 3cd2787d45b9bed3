"""Measuring the values of agents in one seat of an environment."""

from collections.abc import Callable, Mapping

import numpy as np

from sonder_envs.arrays import Rows
from sonder_envs.vector_env import Actor
from sonder_policies.actors.frozen import RandomActor
from sonder_policies.data.collector import Collector
from sonder_policies.problem import Problem
from sonder_policies.rng import episode_keys, stream
from sonder_policies.values.decisions import Actors
from sonder_policies.values.events import MOVING, event_names, valued_transitions
from sonder_policies.values.posterior import MOST_MOVES, sample_posterior
from sonder_policies.values.seat_model import WORLDS, SeatModel
from sonder_policies.values.verdicts import Values, judge, too_little

SURVEY_ROUNDS = 256
FEWEST_DECISIONS = 20


class SeatJudge:
    """It learns the seat once, and can then judge any agent's moves in it."""

    def __init__(
        self,
        problem: Problem,
        seat: int,
        actors: Actors,
        seed: int,
        rounds: int,
        on_progress: Callable[[int], None] = lambda rounds: None,
    ) -> None:
        others = {problem.task.learner: RandomActor(), **actors(WORLDS)}
        self.seed, names = seed, np.array(event_names(problem.task))
        amounts = np.vstack(
            [_survey(problem, seat, others | own, seed) for own in ({}, {seat: RandomActor()})]
        )
        # What never happens, or always does, gives the agent nothing to choose.
        varies = np.ptp(amounts, axis=0) > 0 if len(amounts) else np.zeros(len(names), bool)
        self.names = names[varies].tolist()
        self._stated, self.unseen = (
            [n for n in names[each].tolist() if n != MOVING] for each in (varies, ~varies)
        )
        seen = amounts[:, varies]
        units = np.sqrt((seen**2).sum(0) / np.count_nonzero(seen, axis=0))
        self.model = SeatModel(problem.task, seat, np.flatnonzero(varies), units, rounds, seed)
        if self._stated:
            self.model.train(problem, others, on_progress)

    def values(self, moves: Rows) -> Values:
        random, count = stream(self.seed, "posterior"), len(moves["action"])
        if count < FEWEST_DECISIONS or not self._stated:
            return too_little([*self._stated, *self.unseen], count)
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
        # An agent that never waits need not be paid for moving, so that is fitted and not stated.
        stated = np.array(self.names) != MOVING
        return judge(
            self._stated,
            posterior.rewards[:, stated],
            bool(gain.sum() > luck),
            count,
            entropies,
            self.unseen,
        )


def _survey(problem: Problem, seat: int, actors: Mapping[int, Actor], seed: int) -> np.ndarray:
    collector = Collector(problem, episode_keys(seed, "survey", WORLDS), actors)
    rows, kept = valued_transitions(collector.play(SURVEY_ROUNDS, moves=True), seat)
    return rows["amounts"][kept]
