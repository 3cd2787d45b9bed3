"""A user's own code as an independent agent: a function, or a class for one with a memory."""

import inspect
import operator
import reprlib
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from sonder_envs.adapters.encoding import MASK
from sonder_envs.adapters.generators import Generators, global_generators, hashed, watching_globals
from sonder_envs.adapters.matches import copied
from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.plugins import load_callable, raised
from sonder_envs.spec import EnvSpec
from sonder_envs.vector_env import Turn
from sonder_policies.actors.reachable import Reachable

NO_MEMORY = np.zeros(0)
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
        self.reference, self.code = reference, code
        self.task = task
        self._package = reference.strip().partition(":")[0].partition(".")[0]
        self._generators: Generators | None = None
        self._wants_mask = False
        with suppress(ValueError):
            self._wants_mask = MASK in inspect.signature(called).parameters

    def act(self, turn: Turn) -> Array:
        generators, legal, actions = self._generators, turn.legal.tolist(), []
        with generators.borrowed() if generators else nullcontext():
            for index, seen in enumerate(turn.raw):
                if generators:
                    generators.seed(int(turn.draws[index] * 2**32))
                answer = self._ask(self._agent(turn, index), seen, legal[index])
                actions.append(self._checked(answer, legal[index]))
        return np.array(actions, np.int8)

    def _agent(self, turn: Turn, index: int) -> Callable[..., Any]:
        return self.code

    def _ask(self, agent: Callable[..., Any], seen: Any, legal: list[bool]) -> Any:
        try:
            if self._wants_mask:
                return agent(seen, action_mask=np.array(legal, np.int8))
            return agent(seen)
        except Exception as error:
            raise InputError(f"{self.reference} {raised(error)}") from error

    def _checked(self, answer: Any, legal: list[bool]) -> int:
        action = _as_action(answer)
        if not 0 <= action < len(legal):
            raise InputError(
                f"{self.reference} returned {reprlib.repr(answer)}, not an action from 0 to "
                f"{len(legal) - 1}"
            )
        if not (legal[action] or self.task.blocks_moves):
            raise InputError(
                f"{self.reference} returned the illegal action {action}, where the action_mask "
                f"allows {np.flatnonzero(legal).tolist()}; a parameter named {MASK} gets the mask"
            )
        return action


def _as_action(answer: Any) -> int:
    try:
        return operator.index(answer)
    except TypeError:
        return -1


class ClassActor(CodeActor):
    """Each episode of each world has an instance of its own."""

    def __init__(self, reference: str, code: type, task: EnvSpec) -> None:
        super().__init__(reference, code, code.__call__, task)
        if not task.restores_actors:
            raise InputError(f"{reference} is a class; {_how_to_remember(self.task)}")
        self._agents: dict[int, Any] = {}
        self._generators = _together(Reachable(code, self._package), list(global_generators()))

    def _agent(self, turn: Turn, index: int) -> Callable[..., Any]:
        world = int(turn.worlds[index])
        if turn.first[index]:
            try:
                self._agents[world] = self.code()
            except Exception as error:
                raise InputError(f"{self.reference}() {raised(error)}") from error
        return self._agents[world]


@dataclass
class Witness:
    """An earlier question, and the function's answer to it under `seed`."""

    seen: Any
    legal: list[bool]
    seed: int
    answer: int | None = None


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
        for index in range(0, len(turn.raw), -(-len(turn.raw) // NEW_WITNESSES)):
            seed = hashed("witness", self._turns, index)
            witness = Witness(copied(turn.raw[index]), turn.legal[index].tolist(), seed)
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

    def _answer(self, witness: Witness) -> int:
        """A question out of its order may make a function with a memory raise."""
        try:
            return _as_action(self._ask(self.code, copied(witness.seen), witness.legal))
        except InputError:
            return -1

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
        "for an agent with a memory, name a class with __call__(self, observation), of which each "
        "episode gets a new instance"
    )
    outside = ", and train in a function that returns sonder_envs.env(GAME), not in the game file"
    return how + outside * (not task.restores_actors)


def code_actor(reference: str, task: EnvSpec) -> CodeActor:
    code = load_callable(reference)
    if isinstance(code, type) and any("__call__" in vars(base) for base in code.__mro__):
        return ClassActor(reference, code, task)
    return FunctionActor(reference, code, task)
