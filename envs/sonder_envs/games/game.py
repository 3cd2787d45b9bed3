"""The game file: its keys, and loading one by name or path."""

import re
from difflib import get_close_matches
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from sonder_envs.errors import InputError, unknown
from sonder_envs.games import symbols
from sonder_envs.games.layout import Layout, check_winnable, draw_layout
from sonder_envs.inputs import Settings, parse_toml, read_text, validate

BUILTIN_FOLDER = Path(__file__).parent / "builtin"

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


class Game:
    """A checked game. `name` and `text` are all that it takes to build it again."""

    def __init__(self, text: str, name: str = "game", source: Path | None = None) -> None:
        self.text = text
        self.name = name
        self.source = source
        where = str(source or name)
        self.file = validate(GameFile, parse_toml(text, where), where)
        self.names = list(self.file.agents)
        self.agents = list(self.file.agents.values())
        try:
            self._check_keys()
            self.layout: Layout = draw_layout(self)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None

    @cached_property
    def learner(self) -> int:
        """The learner's seat."""
        return next(seat for seat, agent in enumerate(self.agents) if agent.policy is None)

    @property
    def effect(self) -> str | None:
        return self.file.button.effect if self.file.button else None

    @property
    def colours(self) -> list[str]:
        """Each seat's colour, which its pellets share."""
        colours = list(symbols.OTHER_COLOURS[: len(self.agents) - 1])
        colours.insert(self.learner, symbols.LEARNER_COLOUR)
        return colours

    def eats(self, seat: int) -> list[int]:
        """The seats whose pellets `seat` eats."""
        names = self.agents[seat].eats
        return [seat] if names is None else [self.names.index(name) for name in names]

    def _check_keys(self) -> None:
        if not 2 <= len(self.agents) <= symbols.MAX_AGENTS:
            raise InputError(f"a game has 2 to {symbols.MAX_AGENTS} agents, not {len(self.agents)}")
        learners = [name for name, agent in self.file.agents.items() if agent.policy is None]
        if len(learners) != 1:
            found = " and ".join(map(repr, learners)) + " have none" if learners else "all have one"
            raise InputError(f"exactly one agent, the learner, has no policy, but {found}")
        if self.file.view % 2 == 0:
            raise InputError(f"view: must be odd, not {self.file.view}")
        if self.file.button and (self.effect == "power") != (self.file.button.rounds is not None):
            raise InputError("button.rounds: a power button needs it, and a door button has none")
        for name, agent in self.file.agents.items():
            for eaten in agent.eats or []:
                if eaten not in self.names:
                    raise InputError(f"agents.{name}.eats: {unknown('agent', eaten, self.names)}")


def builtin_games() -> list[str]:
    return sorted(path.stem for path in BUILTIN_FOLDER.glob("*.toml"))


def load_game(game: Game | str | PathLike[str], *, winnable: bool = True) -> Game:
    """A built-in game by its name, or a game file by its path.

    A file in which the learner can never win is refused, unless `winnable` is false.
    """
    if isinstance(game, Game):
        return game
    if game in builtin_games():
        return Game(read_text(BUILTIN_FOLDER / f"{game}.toml"), str(game))
    path = Path(game).expanduser()
    if not (path.suffix or len(path.parts) > 1 or path.is_file()):
        raise unknown("game", str(game), builtin_games())
    loaded = Game(read_text(path), path.stem, path)
    _check_script_names(loaded, path)
    if winnable:
        check_winnable(loaded)
    return loaded


def _check_script_names(game: Game, path: Path) -> None:
    """Any other policy is a folder or a user's code, so only a near miss of a script is refused."""
    for name, agent in game.file.agents.items():
        policy = agent.policy or ""
        if policy in symbols.SCRIPTS or not re.fullmatch(r"[\w -]{1,20}", policy):
            continue
        is_folder = Path(policy).is_dir() or (path.parent / policy).is_dir()
        if not is_folder and (near := get_close_matches(policy.lower(), symbols.SCRIPTS, n=1)):
            raise InputError(f"{path}: agents.{name}.policy: {unknown('script', policy, near)}")
