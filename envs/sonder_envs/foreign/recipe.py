"""How to build a foreign environment, as plain data."""

from typing import Any, Self

from pydantic import Field as Bounded
from pydantic import model_validator

from sonder_envs.errors import InputError
from sonder_envs.foreign.encoding import Field, require_fit
from sonder_envs.inputs import Settings
from sonder_envs.plugins import load_callable
from sonder_envs.task import Task


class Recipe(Settings):
    function: str
    """package.module:function, which returns a PettingZoo environment."""
    arguments: dict[str, Any]
    others: dict[str, str]
    """Each other agent's policy, as the user named it."""
    max_rounds: int = Bounded(ge=1, le=10**6, strict=True)
    fields: list[Field]
    task: Task

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_fit(self.fields, self.task)
        names = {self.task.agents[seat] for seat in self.task.others}
        if self.task.has_events or self.others.keys() != names:
            raise ValueError("its task is not that of a foreign environment with these agents")
        return self

    def build(self) -> Any:
        return build_env(self.function, self.arguments)


def build_env(function: str, arguments: dict[str, Any]) -> Any:
    make = load_callable(function)
    try:
        return make(**arguments)
    except Exception as error:
        raise InputError(f"{function} raised {type(error).__name__}: {error}") from error
