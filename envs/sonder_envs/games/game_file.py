"""The keys of a game file."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from sonder_envs.games import symbols
from sonder_envs.inputs import Settings

Letter = Annotated[str, StringConstraints(min_length=1, max_length=1)]
Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Reward = Annotated[float, Field(ge=-1e9, le=1e9, strict=True)]
Regrowth = Annotated[
    Literal["never", "elsewhere", "in-place"],
    BeforeValidator(lambda v: ("never", "elsewhere")[v] if isinstance(v, bool) else v),
]


class Button(Settings):
    effect: Literal["door", "power"]
    rounds: int | None = Field(None, ge=1, le=10**6, strict=True)


class Thing(Settings):
    """A kind of terrain, and what a kind of item has in common with one."""

    letter: Letter | None = None
    count: int = Field(0, ge=0, strict=True)
    colour: str | None = None


class Item(Thing):
    regrows: Regrowth = "never"
    regrows_after: int | None = Field(None, ge=1, le=250, strict=True)

    @property
    def delay(self) -> int:
        """In rounds, that of its taking included; 0 if it never grows again."""
        return self.regrows_after or {"never": 0, "elsewhere": 1, "in-place": 10}[self.regrows]


class Agent(Settings):
    start: Letter
    fixed_pellets: str = ""
    pellets: int = Field(0, ge=0, strict=True)
    eats: Names | None = None
    policy: str | None = Field(None, min_length=1)
    noise: float = Field(0, ge=0, le=1, strict=True)
    discount: float = Field(0.9, gt=0, le=0.999, strict=True)
    flees: bool = True
    door_first: bool = False
    weight: Reward | None = None
    rewards: dict[str, Reward] = Field(default_factory=dict)


class GameFile(Settings):
    map: str
    view: int = Field(5, ge=3, le=symbols.MAX_VIEW, strict=True)
    max_rounds: int = Field(250, ge=1, le=10**6, strict=True)
    ends: Literal["win", "all-pellets"] = "win"
    button: Button | None = None
    items: dict[str, Item] = Field(default_factory=dict)
    terrain: dict[str, Thing] = Field(default_factory=dict)
    company: bool | None = None
    agents: dict[Annotated[str, StringConstraints(min_length=1, max_length=100)], Agent]

    @property
    def things(self) -> dict[str, Thing]:
        """The items and then the terrain, by name."""
        return {**self.items, **self.terrain}

    @property
    def first_thing(self) -> int:
        """The kind of cell of the first of `things`."""
        return symbols.PELLET + len(self.agents)

    def table_of(self, thing: str) -> str:
        return f"{'items' if thing in self.items else 'terrain'}.{thing}"
