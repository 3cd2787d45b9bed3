"""Measuring every other agent of a run, for each of its seeds, a little at a time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any

import numpy as np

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
from sonder_policies.values.seat_population import SeatPopulation, is_trusted
from sonder_policies.values.verdicts import FEWEST_DECISIONS, Values

DECISIONS = 1000
# On a device, where each seed's replay takes tens of megabytes.
SEEDS_AT_ONCE = 256


def measuring(
    beliefs: Beliefs, problem: Problem, seeds: int, device: Any = None
) -> Iterator[float]:
    """Fills in what `beliefs` lacks for its first `seeds` seeds, and yields the share done.

    Each measurement is `sonder infer`'s, and depends on its seed alone. One that a checkpoint
    cuts short is begun again, so none has state to save. With the `device` on which the game is
    played, the seats are learned there.
    """
    places = list(product(range(seeds), range(len(problem.task.others))))
    wanted = [place for place in places if not beliefs.is_measured[place]]
    if not (beliefs.settings.measuring_rounds and beliefs.names):
        return
    # A user's code may draw from the global generators.
    at_once = 1 if problem.code else usable_threads()
    with ThreadPoolExecutor(at_once) as pool:
        if device is not None:
            yield from _measure_on(device, beliefs, problem, seeds, pool)
            return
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


def _measure_on(
    device: Any, beliefs: Beliefs, problem: Problem, seeds: int, pool: ThreadPoolExecutor
) -> Iterator[float]:
    """A group's seeds learn a seat together, and all do so again if any is still wanted."""
    groups = np.array_split(np.arange(seeds), -(-seeds // SEEDS_AT_ONCE))
    work = list(product(range(len(problem.task.others)), groups))
    for done, (other, group) in enumerate(work):
        if not beliefs.is_measured[group, other].all():
            for share in _measure_group(device, beliefs, problem, group.tolist(), other, pool):
                yield (done + 0.99 * share) / len(work)


def _measure_group(
    device: Any,
    beliefs: Beliefs,
    problem: Problem,
    group: list[int],
    other: int,
    pool: ThreadPoolExecutor,
) -> Iterator[float]:
    settings, seat, judges = beliefs.settings, problem.task.others[other], {}
    rounds = settings.measuring_rounds

    def survey(index: int) -> None:
        judges[index] = SeatJudge(problem, seat, _as_they_play, settings.seed + index, rounds)

    def judge(index: int) -> None:
        moves = choices_in(watch(problem, _as_they_play, judges[index].seed), seat, DECISIONS)
        beliefs.take(index, other, judges[index].evidence(moves))

    yield from (share / 10 for share in _for_each(survey, group, pool))
    models = [judges[index].model for index in group if judges[index].names]
    if models and is_trusted(problem, models, settings, device):
        learning = SeatPopulation(problem, models, device).learning()
    else:
        learning = _for_each(lambda index: list(judges[index].learning()), group, pool)
    yield from (0.1 + 0.4 * share for share in learning)
    yield from (0.5 + 0.5 * share for share in _for_each(judge, group, pool))


def _for_each(
    function: Callable[[int], object], items: list[int], pool: ThreadPoolExecutor
) -> Iterator[float]:
    """Yields the share done. The first goes alone, since it compiles the kernels."""
    function(items[0])
    for first in range(1, len(items), count := usable_threads()):
        yield first / len(items)
        list(pool.map(function, items[first : first + count]))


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
