"""What happens to one batch of seeds, as a list of steps. A run can stop between any two."""

from itertools import pairwise
from typing import Literal, NamedTuple

from sonder_cluster.tabular.scenario import Scenario

ALONE, SHARED = range(2)
"""A run has two arms: the scenario without sharing, and with its rule."""

# No call to an actor can take more moves than this, a few seconds' worth, so that the run can
# show progress, checkpoint and stop.
MOVES_PER_CALL = 2**28
# A batch holds about this many states over its agents and seeds, and this many trials.
BATCH_STATES = 2**18
BATCH_TRIALS = 2**22


class Trials(NamedTuple):
    """Training from each agent's own start, or with a `start`, a test of all from that one."""

    arms: tuple[int, ...]
    trials: range
    remembers: bool
    start: int | None = None


class Share(NamedTuple):
    trial: int


Step = Trials | Share | Literal["begin", "record", "keep", "rewind"]


def batch_size(scenario: Scenario, states: int) -> int:
    agents = len(scenario.trainees())
    return max(
        1,
        min(
            BATCH_STATES // (agents * states),
            BATCH_TRIALS // (agents * len(scenario.clock())),
            MOVES_PER_CALL // (agents * scenario.maze.max_steps),
        ),
    )


def write_script(scenario: Scenario, seeds: int, with_baseline: bool) -> list[Step]:
    """Without a baseline, the ALONE arm is left out."""
    writer = _Writer(scenario, seeds)
    training = range(scenario.clock().start, 0)
    if scenario.sharing.rule == "none":
        both = (ALONE, SHARED)
        return ["begin", *writer.trials(both, training), "record", *writer.tests(both)]
    if not with_baseline:
        opening = writer.trials((SHARED,), training, sharing=True)
    elif scenario.trials.shares_within(training):
        opening = [*writer.trials((ALONE,), training), *writer.tests((ALONE,)), "begin"]
        opening += writer.trials((SHARED,), training, sharing=True)
    else:
        # Until the share the two arms are the same, so they are trained once.
        opening = writer.trials((ALONE, SHARED), training, sharing=True)
        opening += [*writer.tests((ALONE,)), "rewind"]
    return ["begin", *opening, Share(0), "record", *writer.tests((SHARED,), sharing=True)]


class _Writer:
    def __init__(self, scenario: Scenario, seeds: int) -> None:
        self.scenario = scenario
        moves_per_trial = len(scenario.trainees()) * seeds * scenario.maze.max_steps
        self.longest = max(1, MOVES_PER_CALL // moves_per_trial)

    def trials(
        self, arms: tuple[int, ...], trials: range, sharing: bool = False, start: int | None = None
    ) -> list[Step]:
        shares = self.scenario.trials.shares_within(trials) if sharing else set()
        doors = {change.at for change in self.scenario.maze.doors if change.at in trials}
        remembers = sharing and (start is None or bool(shares))
        steps: list[Step] = []
        for first, stop in pairwise(
            sorted({*trials[:: self.longest], *shares, *doors, trials.stop})
        ):
            if first in shares:
                steps.append(Share(first))
            steps.append(Trials(arms, range(first, stop), remembers, start))
        return steps

    def tests(self, arms: tuple[int, ...], sharing: bool = False) -> list[Step]:
        """The test from every start, each beginning with the same tables."""
        steps: list[Step] = []
        for start in range(self.scenario.starts):
            steps.append("rewind" if start else "keep")
            steps += self.trials(arms, range(self.scenario.trials.test), sharing, start)
        return steps
