"""How to build a PettingZoo environment, as plain data."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, Self

from pydantic import Field as Bounded
from pydantic import model_validator

from sonder_envs.adapters.encoding import Field, require_fit
from sonder_envs.errors import InputError, RunError
from sonder_envs.inputs import Settings
from sonder_envs.plugins import load_callable, raised
from sonder_envs.spec import EnvSpec


class PettingZooConfig(Settings):
    function: str
    """package.module:function, which returns a PettingZoo environment."""
    arguments: dict[str, Any]
    others: dict[str, str]
    """The policy of each agent that does not learn, as the user named it."""
    max_rounds: int = Bounded(ge=1, le=10**6, strict=True)
    fields: list[Field]
    task: EnvSpec
    generators: list[Literal["random", "numpy", "torch"]] = []  # noqa: RUF012
    """The global random generators that the environment draws from."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_fit(self.fields, self.task)
        names = {self.task.agents[seat] for seat in self.task.frozen}
        if self.task.looks_ahead or self.others.keys() != names:
            raise ValueError("its task is not that of a PettingZoo environment with these agents")
        return self

    def build(self) -> Any:
        return build_env(self.function, self.arguments)


@contextmanager
def faults_of(function: str, kind: type[InputError] | type[RunError]) -> Iterator[None]:
    """Whatever goes wrong in playing a user's environment becomes one short error of `kind`."""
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
        return make(**arguments)
    except Exception as error:
        raise InputError(f"{function} {raised(error)}") from error
