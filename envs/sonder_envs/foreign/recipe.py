"""How to build a foreign environment, as plain data."""

from typing import Any

from pydantic import Field as Bounded

from sonder_envs.errors import InputError
from sonder_envs.foreign.encoding import Field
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

    def build(self) -> Any:
        return build_env(self.function, self.arguments)


def build_env(function: str, arguments: dict[str, Any]) -> Any:
    make = load_callable(function)
    try:
        return make(**arguments)
    except Exception as error:
        raise InputError(f"{function} raised {type(error).__name__}: {error}") from error
