"""Many worlds of one environment, stepped together, and the actors that play in them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

from sonder_envs.arrays import Array
from sonder_envs.rollout import Rollout
from sonder_envs.spec import EnvSpec


class Turn(Protocol):
    """One seat's decisions, in some of the worlds. Each array has a row for each of `worlds`."""

    @property
    def seat(self) -> int: ...

    @property
    def worlds(self) -> Array: ...

    @property
    def observation(self) -> Array:
        """As the networks take it."""

    @property
    def legal(self) -> Array:
        """The action mask."""

    @property
    def raw(self) -> Sequence[Any]:
        """The observations as the PettingZoo environment gives them."""

    @property
    def first(self) -> Array:
        """Where this is the seat's first decision of the episode."""

    @property
    def draws(self) -> Array:
        """In [0, 1). An actor that uses no other chance repeats exactly after a resume."""

    def take(self, actions: Array) -> None:
        """Gives the environment the seat's actions."""


class Actor(Protocol):
    """How one seat chooses: a script, a function, an imported module or a network."""

    memory: Array
    """All that it keeps between turns, for a checkpoint."""

    def act(self, turn: Turn) -> Array: ...


class VectorEnv(Protocol):
    """It yields each seat's turns in the order of play, and goes on once the turn is taken.

    A finished episode restarts by itself.
    """

    task: EnvSpec

    @property
    def scripts(self) -> Mapping[int, Actor]:
        """By seat, the actors that come with the environment."""

    def stagger(self, shares: Array) -> None:
        """Where it can, cuts each world's first episode at that share of the longest."""

    def start(self) -> Iterator[Turn]:
        """The turns that come before the first round."""

    def new_rollout(self, rounds: int, moves: bool = False, lookahead: bool = False) -> Rollout:
        """Blank arrays for `round` to fill."""

    def round(self, rollout: Rollout, row: int) -> Iterator[Turn]:
        """The turns from one decision of `task.learner` up to its next. Rows go in order."""

    def get_state(self) -> dict[str, Any]: ...

    def restore(self, state: Mapping[str, Any]) -> Iterator[Turn]:
        """Returns to that state, through any turns that have to be played again."""
