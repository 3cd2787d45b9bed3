"""How to build a PettingZoo environment, as plain data."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from operator import not_
from typing import Any, Literal, Self

from pydantic import Field as Bounded
from pydantic import model_validator

from sonder_envs.adapters.actions import ActionSpace
from sonder_envs.adapters.conversions import called, converted
from sonder_envs.adapters.encoding import Field, require_fit
from sonder_envs.errors import InputError, RunError
from sonder_envs.inputs import Settings
from sonder_envs.plugins import load_callable, raised, untagged
from sonder_envs.spec import EnvSpec


class PettingZooConfig(Settings):
    function: str
    """package.module:function, which returns a PettingZoo environment."""
    arguments: dict[str, Any]
    others: dict[str, str]
    """The policy of each agent that does not learn, as the user named it."""
    max_rounds: int = Bounded(ge=1, le=10**6, strict=True)
    fields: list[Field]
    """How the first learner reads an observation, and any seat that is like it."""
    task: EnvSpec
    generators: list[Literal["random", "numpy", "torch"]] = []  # noqa: RUF012
    """The global random generators that the environment draws from."""
    unlike: list[int] = Bounded(default=[], exclude_if=not_)
    """The frozen seats whose spaces are not the first learner's."""
    own_fields: dict[str, list[Field]] = Bounded(default={}, exclude_if=not_)
    """Of the later learners that read in another way. All are padded to the task's size."""
    action_spaces: dict[str, ActionSpace] = Bounded(default={}, exclude_if=not_)
    """Of the learners whose actions are not simply the task's, from 0."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for fields in (self.fields, *self.own_fields.values()):
            require_fit(fields, self.task)
        names = {self.task.agents[seat] for seat in self.task.frozen}
        if self.task.looks_ahead or self.task.history > 1 or self.others.keys() != names:
            raise ValueError("its task is not that of a PettingZoo environment with these agents")
        # An unlike seat's spaces are found by building the environment, which needs trust.
        if not {*self.unlike} <= {*self.task.frozen}:
            raise ValueError("only a seat that does not learn can be unlike the learner's")
        return self

    @property
    def unread(self) -> list[int]:
        """A rollout has these seats' rewards and events, and zeros for the rest."""
        return sorted({*self.unlike, *self.task.unmodelled})

    def fields_at(self, seat: int) -> list[Field]:
        return self.own_fields.get(self.task.agents[seat], self.fields)

    def spaces_at(self, seat: int) -> tuple[Any, Any]:
        with closing(self.build()) as env:
            name = list(env.possible_agents)[seat]
            return env.observation_space(name), env.action_space(name)

    def id_of(self, agent: str) -> Any:
        """The environment's own, which need not be text."""
        with closing(self.build()) as env:
            return list(env.possible_agents)[self.task.agents.index(agent)]

    def build(self) -> Any:
        return build_env(self.function, self.arguments)


@contextmanager
def faults_of(function: str, kind: type[InputError] | type[RunError]) -> Iterator[None]:
    """Whatever goes wrong in playing a user's environment becomes one short error of `kind`."""
    function = untagged(function)
    try:
        yield
    except (InputError, RunError) as error:
        raise kind(f"{function}: {error}") from error.__cause__
    except MemoryError:
        raise
    except Exception as error:
        raise kind(f"{function}: playing it {raised(error)}") from error


def build_env(function: str, arguments: dict[str, Any]) -> Any:
    make = load_callable(function)
    try:
        return converted(called(make, arguments))
    except Exception as error:
        raise InputError(f"{untagged(function)} {raised(error)}") from error
