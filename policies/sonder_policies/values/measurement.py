"""Measuring the values of agents in one seat of an environment."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from sonder_envs.arrays import Array, Rows
from sonder_envs.vector_env import Actor
from sonder_policies.actors.frozen import RandomActor
from sonder_policies.actors.seats import SeenTurn
from sonder_policies.collection.collector import Collector
from sonder_policies.problem import Problem
from sonder_policies.rng import episode_keys, stream
from sonder_policies.values.decisions import Actors
from sonder_policies.values.events import event_names, valued_transitions, values_entries
from sonder_policies.values.likelihood import Likelihood
from sonder_policies.values.posterior import sample_posterior
from sonder_policies.values.seat_model import WORLDS, Events, SeatModel
from sonder_policies.values.verdicts import FEWEST_DECISIONS, Evidence, Values, verdict_on

SURVEY_ROUNDS = 256
LONGEST_SPELL = 4
# What happens in more of the rounds than this is a level, and no prize.
MOST_OFTEN = 0.8
MOST_MOVES, KEPT_DRAWS = 5000, 2000
# The moves fit if they are this many times likelier from some taste than by chance, or by habit.
LEAST_ODDS = 20


class SeatJudge:
    """It learns the seat once, and can then judge any agent's moves in it."""

    def __init__(self, problem: Problem, seat: int, actors: Actors, seed: int, rounds: int) -> None:
        self.problem, at_random = problem, dict.fromkeys(problem.task.learners, RandomActor())
        self.others = others = {**at_random, **actors(WORLDS)}
        self.seed, names = seed, np.array(event_names(problem.task))
        plays = [_survey(problem, seat, others | own, seed) for own in ({}, {seat: RandomActor()})]
        amounts = np.vstack([play.amounts[play.kept] for play in plays])
        # What never happens, or always does, gives the agent nothing to choose.
        varies = (amounts != amounts[:1]).any(0)
        # Nor does a clock or a cue, yet the seat model's errors on it could mimic a policy.
        if values_entries(problem.task):
            contrary = _survey(problem, seat, others | {seat: _Contrary()}, seed)
            varies &= _differing(*plays) | _differing(plays[1], contrary)
        self.names = names[varies].tolist()
        self.unseen = [] if values_entries(problem.task) else names[~varies].tolist()
        events = _events(np.flatnonzero(varies), amounts, plays[1].amounts, plays[1].kept)
        self.model = SeatModel(problem.task, seat, events, rounds, seed)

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
        likelihood = Likelihood(self.model, moves)
        posterior = sample_posterior(likelihood, likelihood.size, random)
        draws = likelihood.rewards(random.choice(posterior.draws, KEPT_DRAWS), random)
        entropies = {
            "model": likelihood.cross_entropy(posterior.likeliest),
            "chance": float(np.log(moves["legal"].sum(-1)).mean()),
        }
        over_habit = len(chosen) * (_habit_entropy(moves) - entropies["model"])
        fits = bool(min(posterior.log_evidence, over_habit) > np.log(LEAST_ODDS))
        return Evidence(self.names, draws, fits, count, entropies, self.unseen)


def _habit_entropy(moves: Rows) -> float:
    """The cross-entropy of taking each action at its usual rate, whatever is in view. Some taste
    can mimic that through the seat model's small errors, so rewards must predict better."""
    legal, action = moves["legal"], moves["action"]
    liking = (np.bincount(action, minlength=legal.shape[1]) + 0.1) / (legal.sum(0) + 1)
    return float(-np.log(liking[action] / (legal @ liking)).mean())


class _Play(NamedTuple):
    amounts: Array
    """[rows, worlds, events]"""
    kept: Array
    is_first: Array
    """Whether a row is of its world's first episode, which starts alike in every play."""


class _Contrary(RandomActor):
    """With the same draws, it takes other actions."""

    def act(self, turn: Any) -> Any:
        return super().act(SeenTurn(turn, draws=(turn.draws + 0.5) % 1))


def _differing(one: _Play, another: _Play) -> Array:
    """By event, whether the seat's other moves ever changed it."""
    both = one.kept & another.kept & one.is_first & another.is_first
    return (one.amounts != another.amounts)[both].any(0)


def _survey(problem: Problem, seat: int, actors: Mapping[int, Actor], seed: int) -> _Play:
    collector = Collector(problem, episode_keys(seed, "survey", WORLDS), actors)
    rollout = collector.play(SURVEY_ROUNDS, moves=True)
    (rows, kept), ended = valued_transitions(rollout, seat), rollout.steps.ended
    is_first = (ended.cumsum(0) == ended).repeat(len(kept) // len(ended), 0)
    return _Play(rows["amounts"], kept, is_first)


def _events(columns: Array, amounts: Array, in_order: Array, kept: Array) -> Events:
    """`amounts` is of any play, and `in_order` [rounds, worlds, events] of random play."""
    amounts = amounts[:, columns]
    times = np.count_nonzero(amounts, axis=0)
    usual = np.sqrt((amounts**2).sum(0) / times) * np.where((amounts > 0).any(0), 1, -1)
    is_prize = (amounts * usual >= 0).all(0) & (times < MOST_OFTEN * len(amounts))
    happens = in_order.swapaxes(0, 1)[kept.T][:, columns] != 0
    stops = (happens[:-1] & ~happens[1:]).sum(0)
    spells = ((happens.sum(0) + 1) / (stops + 1)).clip(1, LONGEST_SPELL)
    return Events(columns, usual, is_prize, spells)
