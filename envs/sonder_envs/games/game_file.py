"""The keys of a game file."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from sonder_envs.games import symbols
from sonder_envs.inputs import Settings

Letter = Annotated[str, StringConstraints(min_length=1, max_length=1)]
Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Reward = Annotated[float, Field(ge=-1e9, le=1e9, strict=True)]
Chance = Annotated[float, Field(ge=0, le=1, strict=True)]
Chances = Annotated[list[Chance], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]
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
    owned: bool = False
    growth: Chances = Field(default_factory=list, max_length=symbols.NEAR_CELLS + 1)
    """For an empty cell in a round, with 0, 1, ... of its kind near; the last holds for more."""
    soil: str = ""
    stops_at_dirt: float | None = Field(None, gt=0, le=1, strict=True)

    @property
    def delay(self) -> int:
        """In rounds, that of its taking included; 0 if it never grows again."""
        return self.regrows_after or {"never": 0, "elsewhere": 1, "in-place": 10}[self.regrows]


class Facing(Settings):
    behind: int | None = Field(None, ge=0, strict=True)
    at_start: Names = Field(default_factory=lambda: list(symbols.FACINGS), min_length=1)
    beams_wrap: bool = False


class Zap(Settings):
    sends_to: Letter | None = None
    blocks: bool = False


class River(Settings):
    clean: Letter | None = None
    dirty: Letter | None = None
    always_clean: Letter | None = None
    fouling: Chance = 0.5
    fouls_after: int = Field(0, ge=0, le=10**6, strict=True)


def _table_or_switch(value: Any) -> Any:
    if isinstance(value, (int, float, str, list)) and not isinstance(value, bool):
        raise ValueError(f"must be true, false or a table, not {value!r:.60}")
    return ({} if value else None) if isinstance(value, bool) else value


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
    simultaneous: bool = False
    button: Button | None = None
    facing: Annotated[Facing | None, BeforeValidator(_table_or_switch)] = None
    zap: Annotated[Zap | None, BeforeValidator(_table_or_switch)] = None
    river: River | None = None
    items: dict[str, Item] = Field(default_factory=dict)
    terrain: dict[str, Thing] = Field(default_factory=dict)
    company: bool | None = None
    agents: dict[Annotated[str, StringConstraints(min_length=1, max_length=100)], Agent]
    training: dict[str, Any] = Field(default_factory=dict)

    @property
    def things(self) -> dict[str, Thing]:
        """The items and then the terrain, by name."""
        return {**self.items, **self.terrain}

    @property
    def first_thing(self) -> int:
        """The kind of cell of the first of `things`."""
        return symbols.PELLET + len(self.agents)

    @property
    def owned(self) -> str | None:
        """The item of which each agent has its own."""
        return next((name for name, item in self.items.items() if item.owned), None)

    def kinds_of(self, thing: str) -> list[int]:
        """Its kind of cell, or that of each owner."""
        if thing == self.owned:
            return [*range(symbols.PELLET, self.first_thing)]
        return [self.first_thing + list(self.things).index(thing)]

    def table_of(self, thing: str) -> str:
        return f"{'items' if thing in self.items else 'terrain'}.{thing}"
