"""Measuring every other agent of a run, for each of its seeds, a little at a time."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from sonder_envs.arrays import Rows
from sonder_envs.events import STEP
from sonder_envs.threads import usable_threads
from sonder_policies.actors.frozen import RandomActor
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings
from sonder_policies.values.beliefs import Beliefs
from sonder_policies.values.decisions import choices_in, watch
from sonder_policies.values.measurement import SeatJudge
from sonder_policies.values.priors import above_step, prize_of, weigh
from sonder_policies.values.verdicts import FEWEST_DECISIONS, Values

DECISIONS = 1000


def measuring(beliefs: Beliefs, problem: Problem, seeds: int) -> Iterator[float]:
    """Fills in what `beliefs` lacks for its first `seeds` seeds, and yields the share done.

    Each measurement is `sonder infer`'s, and depends on its seed alone. One that a checkpoint
    cuts short is begun again, so none has state to save.
    """
    places = list(product(range(seeds), range(len(problem.task.others))))
    wanted = [place for place in places if not beliefs.is_measured[place]]
    if not (beliefs.settings.measuring_rounds and beliefs.names):
        return
    # A user's code may draw from the global generators.
    at_once = 1 if problem.code else usable_threads()
    with ThreadPoolExecutor(at_once) as pool:
        for first in range(0, len(wanted), at_once):
            jobs = [_measure(beliefs, problem, *place) for place in wanted[first : first + at_once]]
            before = len(places) - len(wanted) + first
            for share in _side_by_side(jobs, pool):
                yield (before + share * len(jobs)) / len(places)


def measure_recording(
    problem: Problem, settings: TrainingSettings, seat: int, moves: Rows, imagined: dict[str, float]
) -> Values:
    """`imagined` has the analogy's rewards for the recorded player. No user's code is run: a seat
    whose policy is such moves at random."""
    task, found = problem.task, None
    coded = [task.agents.index(n) for n in problem.policies if n not in problem.frozen]
    if settings.measuring_rounds:
        at_random = dict.fromkeys(coded, RandomActor())
        judge = SeatJudge(
            problem, seat, lambda _: at_random, settings.seed, settings.measuring_rounds
        )
        if len(moves["action"]) >= FEWEST_DECISIONS:
            list(judge.learning())
        found = judge.evidence(moves)
    own, step = task.own_rewards, task.own_rewards.get(STEP, 0.0)
    prior = {
        name: own.get(name, reward) - step for name, reward in imagined.items() if name != STEP
    }
    unit = prize_of(prior, task.reward_scale)
    return above_step(weigh(found, prior, unit), task.named_events, step, unit)


def _measure(beliefs: Beliefs, problem: Problem, index: int, other: int) -> Iterator[float]:
    settings, seat = beliefs.settings, problem.task.others[other]
    seed, rounds = settings.seed + index, settings.measuring_rounds
    moves = choices_in(watch(problem, _as_they_play, seed), seat, DECISIONS)
    judge = SeatJudge(problem, seat, _as_they_play, seed, rounds)
    for played in judge.learning():
        yield min(played / rounds, 1) * 0.99
    beliefs.take(index, other, judge.evidence(moves))


def _as_they_play(worlds: int) -> dict:
    return {}


def _side_by_side(jobs: Sequence[Iterator[float]], pool: ThreadPoolExecutor) -> Iterator[float]:
    def step(job: Iterator[float]) -> float:
        return next(job, 1.0)

    # The first steps compile and check the kernels, which must not happen twice at once.
    shares = list(map(step, jobs))
    while min(shares) < 1:
        yield min(shares)
        shares = list((pool.map if len(jobs) > 1 else map)(step, jobs))
