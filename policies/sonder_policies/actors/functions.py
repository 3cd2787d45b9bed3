"""A user's own code as an independent agent: a function, or a class or an object for one with a
memory."""

import inspect
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from types import FunctionType
from typing import Any

from sonder_envs.adapters.arrivals import copied
from sonder_envs.adapters.encoding import MASK
from sonder_envs.adapters.generators import Generators, global_generators, hashed, watching_globals
from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.plugins import raised, untagged
from sonder_envs.spec import EnvSpec
from sonder_envs.vector_env import Turn
from sonder_policies.actors.controls import NO_MEMORY, checked, controls_of, masks_of, stacked
from sonder_policies.actors.objects import copier, entry_of
from sonder_policies.actors.reachable import Reachable

WITNESSES, NEW_WITNESSES = 24, 3
AUDIT_EVERY = 512
CLOSE_AUDITS = 128


class CodeActor:
    """Calls the user's code with what the PettingZoo environment would give it.

    Each call finds the random generators that it uses seeded by the turn's draw, so that runs
    repeat however the worlds are batched.
    """

    memory = NO_MEMORY

    def __init__(self, reference: str, code: Any, called: Any, task: EnvSpec) -> None:
        self.reference, self.code = untagged(reference), code
        self.task = task
        self._package = reference.strip().partition(":")[0].partition(".")[0]
        self._generators: Generators | None = None
        self._wants_mask = False
        with suppress(ValueError, TypeError):
            self._wants_mask = MASK in inspect.signature(called).parameters

    def act(self, turn: Turn) -> Array:
        generators, answers = self._generators, []
        with generators.borrowed() if generators else nullcontext():
            for index, seen in enumerate(turn.raw):
                if generators:
                    generators.seed(int(turn.draws[index] * 2**32))
                answers.append(self._ask(self._agent(turn, index), seen, self._mask(turn, index)))
        return checked(answers, turn, self.reference, self.task)

    def _mask(self, turn: Turn, index: int) -> Any:
        wanted = self._wants_mask and (controls := controls_of(turn)).is_numbered
        return controls.mask(turn.legal[index]) if wanted else None

    def _agent(self, turn: Turn, index: int) -> Callable[..., Any]:
        return self.code

    def _ask(self, agent: Callable[..., Any], seen: Any, mask: Any) -> Any:
        try:
            if self._wants_mask:
                return agent(seen, action_mask=mask)
            return agent(seen)
        except Exception as error:
            raise InputError(f"{self.reference} {raised(error)}") from error


class BatchActor(CodeActor):
    """One call answers for all the worlds of a turn."""

    def __init__(self, reference: str, code: Any, task: EnvSpec) -> None:
        super().__init__(reference, code, code, task)
        self._chance = _together(Reachable(code, self._package), list(global_generators()))

    def act(self, turn: Turn) -> Array:
        masks = masks_of(turn) if self._wants_mask else None
        with self._chance.borrowed():
            self._chance.seed(int(turn.draws[0] * 2**32))
            answers = self._ask(self.code, stacked(turn.raw), masks)
        answers = answers.tolist() if hasattr(answers, "tolist") else answers
        if not isinstance(answers, list | tuple) or len(answers) != len(turn.worlds):
            raise InputError(
                f"{self.reference} is batched, and must return an action for each of the "
                f"{len(turn.worlds)} observations that it is given"
            )
        return checked(answers, turn, self.reference, self.task)


class EpisodeActor(CodeActor):
    """Each episode of each world has an agent of its own, from `make`."""

    def __init__(self, reference: str, code: Any, make: Callable[[], Any], task: EnvSpec) -> None:
        super().__init__(reference, code, entry_of(code), task)
        if not task.restores_actors:
            raise InputError(f"{self.reference} has a memory; {_how_to_remember(self.task)}")
        self._make, self._agents = make, dict[int, Any]()
        self._generators = _together(Reachable(code, self._package), list(global_generators()))

    def _agent(self, turn: Turn, index: int) -> Callable[..., Any]:
        world = int(turn.worlds[index])
        if turn.first[index]:
            try:
                agent = self._make()
                if _resets(agent):
                    agent.reset()
            except Exception as error:
                raise InputError(f"{self.reference}() {raised(error)}") from error
            self._agents[world] = entry_of(agent)
        return self._agents[world]


def _resets(agent: Any) -> bool:
    """Whether it has a `reset` that needs no arguments."""
    try:
        inspect.signature(agent.reset).bind()
    except (AttributeError, TypeError, ValueError):
        return False
    return True


@dataclass
class Witness:
    """An earlier question, and the function's answer to it under `seed`."""

    seen: Any
    mask: Any
    seed: int
    answer: str | None = None


class FunctionActor(CodeActor):
    """One function serves all the worlds, so a memory would mix their episodes.

    Now and then it is asked earlier questions again, in two orders. It is refused if its answers
    change and so has the data that it can reach: chance changes only the one, a cache the other.
    """

    def __init__(self, reference: str, code: Any, task: EnvSpec) -> None:
        super().__init__(reference, code, code, task)
        self._witnesses: deque[Witness] = deque(maxlen=WITNESSES)
        self._reachable: Reachable | None = None
        self._globals: list[str] = []
        self._turns, self._changes = 0, False

    def act(self, turn: Turn) -> Array:
        self._turns = turns = self._turns + 1
        closely = self._changes and turns <= CLOSE_AUDITS
        if closely or turns.bit_count() == 1 or turns % AUDIT_EVERY == 0:
            self._audit(turn)
        return super().act(turn)

    def _audit(self, turn: Turn) -> None:
        self._controls = controls_of(turn)
        for index in range(0, len(turn.raw), -(-len(turn.raw) // NEW_WITNESSES)):
            seed = hashed("witness", self._turns, index)
            witness = Witness(copied(turn.raw[index]), self._mask(turn, index), seed)
            self._witnesses.append(witness)
        # Its data may come back to where it was, so it is looked at on several occasions.
        looks = [self._reachable, self._look()] if self._reachable else []
        with watching_globals() as used:
            # A first call may load a model or make a generator.
            self._answer(witness)
        self._globals = sorted({*self._globals, *used})
        looks.append(self._look())
        generators = _together(looks[-1], list(global_generators()))
        with generators.borrowed():
            if not (consistent := self._answers_alike(generators)):
                for witness in self._witnesses:
                    self._answer(witness)
                    looks.append(self._look())
        self._reachable = after = self._look()
        changed = any(after.may_differ_from(each) for each in looks)
        if not all(after.has_generators_of(each) for each in looks):
            self._witnesses.clear()
        elif changed and not consistent:
            raise InputError(
                f"{self.reference} keeps state between calls, but one function plays in many "
                f"episodes at once; {_how_to_remember(self.task)}"
            )
        self._changes |= changed
        draws = after.generators or self._globals
        self._generators = _together(after, self._globals) if draws else None

    def _look(self) -> Reachable:
        return Reachable(self.code, self._package)

    def _answer(self, witness: Witness) -> str:
        """A question out of its order may make a function with a memory raise."""
        try:
            answer = self._ask(self.code, copied(witness.seen), copied(witness.mask))
        except InputError:
            answer = None
        return repr(self._controls.read(answer))

    def _answers_alike(self, generators: Generators) -> bool:
        alike = True
        for witness in (*self._witnesses, *reversed(self._witnesses)):
            generators.seed(witness.seed)
            earlier, witness.answer = witness.answer, self._answer(witness)
            alike &= earlier in (None, witness.answer)
        return alike


def _together(reachable: Reachable, names: list[str]) -> Generators:
    """The generators that are in reach, and the global ones of those names."""
    named = [thing for name, thing in global_generators().items() if name in names]
    return Generators(list({id(each): each for each in named + reachable.generators}.values()))


def _how_to_remember(task: EnvSpec) -> str:
    how = (
        "for an agent with a memory, name a class with __call__(self, observation), or give an "
        "object with that and reset(): each episode gets its own"
    )
    outside = ", and train in a function that returns sonder_envs.env(GAME), not in the game file"
    return how + outside * (not task.restores_actors)


def code_actor(reference: str, code: Any, task: EnvSpec) -> CodeActor:
    if (entry := entry_of(code)) is None and not callable(code):
        raise InputError(
            f"{untagged(reference)} is a {type(code).__name__}, not a function, a class, or an "
            "object with an `act` method"
        )
    if getattr(code, "batched", False) is True:
        return BatchActor(reference, entry, task)
    if isinstance(code, type):
        return (
            EpisodeActor(reference, code, code, task)
            if entry
            else FunctionActor(reference, code, task)
        )
    is_object = not isinstance(code, FunctionType | partial)
    if is_object and task.restores_actors and (copy := copier(code)):
        return EpisodeActor(reference, code, copy, task)
    return FunctionActor(reference, entry, task)
