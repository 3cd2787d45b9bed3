"""The keys of a game file."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from sonder_envs.games import symbols
from sonder_envs.inputs import Settings

Letter = Annotated[str, StringConstraints(min_length=1, max_length=1)]
Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Reward = Annotated[float, Field(ge=-1e9, le=1e9, strict=True)]


class Button(Settings):
    effect: Literal["door", "power"]
    rounds: int | None = Field(None, ge=1, le=10**6, strict=True)


class Agent(Settings):
    start: Letter
    fixed_pellets: str = ""
    pellets: int = Field(0, ge=0, strict=True)
    eats: Names | None = None
    policy: str | None = Field(None, min_length=1)
    noise: float = Field(0, ge=0, le=1, strict=True)
    flees: bool = True
    door_first: bool = False
    weight: Reward | None = None
    rewards: dict[symbols.Event, Reward] = Field(default_factory=dict)


class GameFile(Settings):
    map: str
    view: int = Field(5, ge=3, le=symbols.MAX_VIEW, strict=True)
    max_rounds: int = Field(250, ge=1, le=10**6, strict=True)
    ends: Literal["win", "all-pellets"] = "win"
    button: Button | None = None
    agents: dict[Annotated[str, StringConstraints(min_length=1, max_length=100)], Agent]
