"""Playing a PettingZoo environment at random before training, to check it and to measure it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from sonder_envs.adapters.encoding import Field, blame, encode, finite
from sonder_envs.adapters.generators import hashed
from sonder_envs.adapters.matches import Arrival, Match
from sonder_envs.arrays import Array
from sonder_envs.errors import InputError

MEASURED_STEPS = 1000
COMPARED_STEPS = 40


class RandomPlay(NamedTuple):
    names: Sequence[str]
    learners: Sequence[int]
    actions: int
    max_rounds: int

    def steps(self, match: Match, first_seed: int = 0) -> Iterator[tuple[list[Arrival], Any]]:
        """Without end: the arrivals of each step or reset, and the learner's own if they
        complete one of its transitions."""
        random, seed = np.random.default_rng(hashed("probe", first_seed)), first_seed
        while True:
            arrivals, decisions, seed = match.reset(seed), Counter[int](), seed + 1
            staying = set(self.learners)
            while True:
                own = next((each for each in arrivals if each.seat == self.learners[0]), None)
                yield arrivals, own if own and decisions[own.seat] else None
                waiting = {each.seat: each.mask for each in arrivals if not each.ended}
                staying -= {each.seat for each in arrivals if each.ended}
                is_late = any(decisions[s] == self.max_rounds for s in staying & waiting.keys())
                if not waiting or not staying or is_late:
                    break
                decisions.update(waiting.keys())
                choices = {s: np.flatnonzero(m) if np.any(m) else None for s, m in waiting.items()}
                arrivals = match.advance(
                    {
                        seat: int(random.choice(self.actions if legal is None else legal))
                        for seat, legal in choices.items()
                    }
                )


def measure(
    play: RandomPlay, match: Match, fields: list[Field]
) -> tuple[list[Field], list[Arrival], set[str]]:
    """The fields, standardized; the ends of the learner's transitions; and every event seen.

    Observations are measured as they come, since a picture is large.
    """
    samples: list[list[Array]] = []
    paid, events = [], set[str]()
    for arrivals, own in islice(play.steps(match), MEASURED_STEPS):
        paid += [own._replace(observation=None)] if own else []
        events.update(*(each.events for each in arrivals))
        if not (seen := [each.observation for each in arrivals]):
            continue
        try:
            if not samples:
                fields = [each.anchored(seen[0]) if each.is_scaled else each for each in fields]
            samples.append([_sample(field, seen) for field in fields])
        except InputError:
            blame(fields, seen, [play.names[each.seat] for each in arrivals])
            raise
    if not samples:
        raise InputError("it gives no observations")
    fields = [
        field.standardized(np.vstack(sample)) if field.is_scaled else field
        for field, sample in zip(fields, zip(*samples, strict=True), strict=True)
    ]
    return fields, paid, events


def _sample(field: Field, seen: Sequence[Any]) -> Array:
    if not field.is_scaled:
        return field.encode(seen)[:0].copy()
    with np.errstate(invalid="ignore"):
        return finite(field.measure(seen))


def require_independent(play: RandomPlay, match: Match, twin: Match, fields: list[Field]) -> None:
    """Training steps many copies in turn, so one must play alike whatever another does."""

    def record(beside: Iterator[Any]) -> list[Any]:
        found = []
        for arrivals, _ in islice(play.steps(match), COMPARED_STEPS):
            for each in arrivals:
                features = encode(fields, [each.observation]).tobytes()
                found.append((features, each.seat, each.reward, each.ended))
            next(beside, None)
        return found

    # One that does not repeat itself even alone cannot be judged.
    if (alone := record(iter(()))) != record(iter(())):
        return
    # The twin runs ahead, or the two might write the same values.
    if record(islice(play.steps(twin, MEASURED_STEPS), 1, None, 2)) != alone:
        raise InputError(
            "two copies of it change each other's episodes, and training steps many at once; build "
            "a new one on each call, with its own arrays and generator in place of any that its "
            "class or module holds"
        )
