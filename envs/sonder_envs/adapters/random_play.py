"""Playing a PettingZoo environment at random before training, to check it and to measure it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from sonder_envs.adapters.arrivals import Arrival
from sonder_envs.adapters.encoding import Field, blame, encode, finite
from sonder_envs.adapters.generators import hashed
from sonder_envs.adapters.matches import Match
from sonder_envs.adapters.pictures import PictureMeasure
from sonder_envs.adapters.seats import Seating
from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.spec import Pictures

MEASURED_STEPS = 1000
COMPARED_STEPS = 40
# Of the seats that read alike, in one step.
MOST_MEASURED = 8
MOST_STEPS_BETWEEN_TURNS = 10_000


class RandomPlay(NamedTuple):
    seats: Seating
    max_rounds: int

    def steps(self, match: Match, first_seed: int = 0) -> Iterator[tuple[list[Arrival], Any]]:
        """Without end: the arrivals of each step or reset, and those of them that complete a
        learner's transition."""
        random, seed = np.random.default_rng(hashed("probe", first_seed)), first_seed
        while True:
            arrivals, decisions, seed = match.reset(seed), Counter[int](), seed + 1
            staying = set(self.seats.learners)
            while True:
                moved = [each for each in arrivals if decisions[each.seat]]
                yield arrivals, [each for each in moved if each.seat in self.seats.learners]
                waiting = {each.seat: each.mask for each in arrivals if not each.ended}
                staying -= {each.seat for each in arrivals if each.ended}
                is_late = any(decisions[s] == self.max_rounds for s in staying & waiting.keys())
                if not waiting or not staying or is_late:
                    break
                decisions.update(waiting.keys())
                arrivals = match.advance({s: self._move(s, m, random) for s, m in waiting.items()})

    def _move(self, seat: int, mask: Any, random: np.random.Generator) -> Any:
        if not (controls := self.seats.controls[seat]).is_numbered:
            return controls.at_random(random.random())
        return int(random.choice(np.flatnonzero(mask) if np.any(mask) else controls.size))


class Measure:
    """Of the observations that some seats read alike. It keeps none whole: pictures are large."""

    def __init__(self, fields: list[Field]) -> None:
        self.fields, self.samples = fields, list[list[Array]]()
        self._pictures: list[PictureMeasure] = []

    def add(self, seen: Sequence[Any], agents: Sequence[str]) -> None:
        try:
            if not self.samples:
                self.fields = [f.anchored(seen[0]) if f.is_scaled else f for f in self.fields]
                self._pictures = [PictureMeasure(f) for f in self.fields if f.is_picture]
            if self._pictures:
                # One picture in each step is enough, and each takes long.
                turn = len(self.samples) % len(seen)
                seen, agents = [seen[turn]], [agents[turn]]
            for picture in self._pictures:
                picture.add(seen[0])
            self.samples.append([_sample(field, seen) for field in self.fields])
        except InputError:
            blame(self.fields, seen, agents)
            raise

    def pictures(self, fields: list[Field]) -> Pictures | None:
        """`fields` are the final ones, with any that were added."""
        if not (pictures := [each.measured() for each in self._pictures]):
            return None
        numbers = sum(field.size for field in fields if not field.is_picture)
        size = sum(each.nbytes for each in pictures) + 4 * numbers
        return Pictures(size=size, pictures=pictures, numbers=numbers)

    def standardized(self) -> list[Field]:
        return [
            field.standardized(np.vstack(sample)) if field.is_scaled else field
            for field, sample in zip(self.fields, zip(*self.samples, strict=True), strict=True)
        ]


def measure(play: RandomPlay, match: Match) -> tuple[dict[int, Measure], list[Arrival], set[str]]:
    """A measure for each of the seating's `fields`; the ends of the learners' transitions;
    and every event seen."""
    seats, paid, events = play.seats, list[Arrival](), set[str]()
    measures = {seat: Measure(fields) for seat, fields in seats.fields.items()}
    for step, (arrivals, own) in enumerate(play.steps(match)):
        unseen = [seat for seat, each in measures.items() if not each.samples]
        if step >= MEASURED_STEPS and not unseen:
            break
        if step >= MOST_STEPS_BETWEEN_TURNS:
            name = seats.names[unseen[0]]
            raise InputError(f"it gives {name!r} no observations in {step:,} random steps")
        paid += [each._replace(observation=None) for each in own]
        events.update(*(each.events for each in arrivals))
        for reader, measured in measures.items():
            alike = [each for each in arrivals if seats.like[each.seat] == reader]
            if len(alike) > MOST_MEASURED:
                alike = sorted(alike, key=lambda each: each.seat not in seats.learners)
                del alike[MOST_MEASURED:]
            if alike:
                measured.add([a.observation for a in alike], [seats.names[a.seat] for a in alike])
    return measures, paid, events


def _sample(field: Field, seen: Sequence[Any]) -> Array:
    if not field.is_scaled:
        return field.encode(seen)[:0].copy()
    with np.errstate(invalid="ignore"):
        return finite(field.measure(seen))


def require_independent(play: RandomPlay, match: Match, twin: Match, fields: list[Field]) -> None:
    """Training steps many copies in turn, so one must play alike whatever another does."""
    seats = play.seats

    def record(beside: Iterator[Any]) -> list[Any]:
        found: list[Any] = []
        for arrivals, _ in islice(play.steps(match), COMPARED_STEPS):
            alike = [each for each in arrivals if seats.like[each.seat] == seats.learners[0]]
            found += [encode(fields, [a.observation]).tobytes() for a in alike[:MOST_MEASURED]]
            found += [(each.seat, each.reward, each.ended) for each in arrivals]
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
