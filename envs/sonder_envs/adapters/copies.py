"""Many copies of an environment, in this process or spread over worker processes."""

import hashlib
import pickle
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import Any

from sonder_envs.adapters.actions import Controls
from sonder_envs.adapters.arrivals import Arrival
from sonder_envs.adapters.config import PettingZooConfig, faults_of
from sonder_envs.adapters.generators import watching_globals
from sonder_envs.adapters.matches import is_turn_based, open_match
from sonder_envs.adapters.random_play import RandomPlay
from sonder_envs.adapters.seats import seating
from sonder_envs.adapters.workers import Remote, Worker
from sonder_envs.errors import RunError
from sonder_envs.plugins import packed, untagged
from sonder_envs.resources import MB, spare_memory, usable_cores

# A faster step is not worth sending to another process, nor shorter work worth starting one.
SLOW_STEP, LONG_WORK = 1e-4, 3.0
# Each process gets at least this many seconds of stepping from one message.
LEAST_SHARE = 1e-3
TRIAL_STEPS, TRIAL_SECONDS = 100, 0.2
WORKER_BYTES = 500 * MB

Calls = Mapping[int, tuple[Any, ...]]
"""By world, the arguments for a method of its `Match`."""


class Share:
    """The copies that one process holds. They are closed when it is dropped."""

    def __init__(self, recipe: PettingZooConfig, worlds: Sequence[int]) -> None:
        self.function, opened = recipe.function, ExitStack()
        weakref.finalize(self, opened.close)
        self.envs = {world: opened.enter_context(closing(recipe.build())) for world in worlds}
        self.matches = {w: open_match(env, recipe.generators) for w, env in self.envs.items()}

    def call(self, method: str, calls: Calls) -> dict[int, list[Arrival]]:
        return {w: getattr(self.matches[w], method)(*given) for w, given in calls.items()}


class RemoteShare(Share):
    def call(self, method: str, calls: Calls) -> dict[int, list[Arrival]]:
        with faults_of(self.function, RunError):
            return super().call(method, calls)


class Copies:
    """Where a copy lives changes nothing in what it does."""

    def __init__(self, recipe: PettingZooConfig, count: int) -> None:
        workers = crew.workers_for(recipe, count) if (crew := _crew.get()) else []
        self._function, self._parts = untagged(recipe.function), 1 + len(workers)
        shares = [range(part, count, self._parts) for part in range(self._parts)]
        pairs = zip(workers, shares[1:], strict=True)
        self._remote = [Remote(worker, RemoteShare, recipe, share) for worker, share in pairs]
        self._local = Share(recipe, shares[0])
        self.local_envs = self._local.envs
        env = self.local_envs[0]
        self.in_turns = is_turn_based(env)
        self.controls = [Controls(env.action_space(name)) for name in env.possible_agents]

    def call(self, method: str, calls: Calls) -> dict[int, list[Arrival]]:
        if not self._remote:
            return self._local.call(method, calls)
        own, *rest = (
            {world: given for world, given in calls.items() if world % self._parts == part}
            for part in range(self._parts)
        )
        pairs = zip(self._remote, rest, strict=True)
        replies = [remote.ask("call", method, share) for remote, share in pairs if share]
        news = self._local.call(method, own)
        for reply in replies:
            try:
                news |= reply()
            except RunError as error:
                # The caller names the environment too.
                raise RunError(str(error).removeprefix(f"{self._function}: ")) from None
        return {world: news[world] for world in calls}


class Trial:
    """Some seeded random play in a new copy."""

    def __init__(self, recipe: PettingZooConfig) -> None:
        self.recipe = recipe

    def play(self, most: int, patience: float = float("inf")) -> tuple[int, bytes, float]:
        """The steps played, a digest of what happened, and a usual step's seconds."""
        recipe, digest, seconds = self.recipe, hashlib.sha256(), list[float]()
        with closing(recipe.build()) as env, watching_globals():
            learners = [recipe.task.agents[seat] for seat in recipe.task.learners]
            play = RandomPlay(seating(env, learners, recipe.others), recipe.max_rounds)
            match: Any = open_match(env, recipe.generators)
            match.advance = partial(_timed, match.advance, seconds)
            steps = 0
            for arrivals, _ in islice(play.steps(match), most):
                steps += 1
                digest.update(pickle.dumps(arrivals))
                if sum(seconds) > patience:
                    break
        return steps, digest.digest(), sorted(seconds or [0.0])[len(seconds) // 2]


def _timed(function: Callable[[Any], Any], seconds: list[float], argument: Any) -> Any:
    began, result = time.perf_counter(), function(argument)
    seconds.append(time.perf_counter() - began)
    return result


class Crew:
    """The workers of one piece of work, which start when a slow environment first needs them."""

    def __init__(self, cores: int, rounds: int, stack: ExitStack) -> None:
        self.cores, self.rounds, self._stack = cores, rounds, stack
        self._trials: dict[str, tuple[int, bytes, float] | None] = {}
        self._workers: dict[str, list[Worker]] = {}

    def workers_for(self, recipe: PettingZooConfig, count: int) -> list[Worker]:
        if (key := repr((recipe.function, recipe.arguments))) not in self._trials:
            self._trials[key] = _tried(lambda: Trial(recipe).play(TRIAL_STEPS, TRIAL_SECONDS))
        if (trial := self._trials[key]) is None:
            return []
        steps, digest, seconds = trial
        if seconds < SLOW_STEP or seconds * self.rounds < LONG_WORK:
            return []
        wanted = max(1, min(self.cores, count, int(count * seconds / LEAST_SHARE))) - 1
        workers = self._workers.setdefault(key, [])
        if (missing := min(wanted - len(workers), spare_memory() // WORKER_BYTES)) > 0:
            given = packed([recipe.function])
            new = [self._stack.enter_context(closing(Worker(given))) for _ in range(missing)]
            replies = [Remote(each, Trial, recipe).ask("play", steps) for each in new]
            # A worker lacks what this process set as it ran, such as a module's variable.
            if any((_tried(reply) or ())[:2] != (steps, digest) for reply in replies):
                self._trials[key] = None
                for each in new:
                    each.close()
                return []
            workers += new
        return workers[:wanted]


def _tried(work: Callable[[], Any]) -> Any:
    """None for any failure: the environment then stays in this process, where its faults show."""
    try:
        return work()
    except Exception:
        return None


_crew: ContextVar[Crew | None] = ContextVar("the crew", default=None)


@contextmanager
def spreading(rounds: int, cores: int | None = None) -> Iterator[None]:
    """For work of about `rounds` rounds in all: within it, a slow environment's copies are spread
    over `cores`, by default all."""
    cores = min(cores or usable_cores(), usable_cores()) if Worker.is_supported else 1
    with ExitStack() as stack:
        stack.callback(_crew.reset, _crew.set(Crew(cores, rounds, stack) if cores > 1 else None))
        yield
