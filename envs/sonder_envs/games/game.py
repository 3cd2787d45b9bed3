"""A game, checked against its map, and loading one by name or path."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cached_property
from os import PathLike
from pathlib import Path

from sonder_envs.errors import InputError, unknown
from sonder_envs.games import symbols
from sonder_envs.games.game_file import GameFile
from sonder_envs.games.layout import Layout, draw_layout
from sonder_envs.games.symbols import BUTTON, DOOR, PELLET
from sonder_envs.inputs import parse_toml, read_text, validate

BUILTIN_FOLDER = Path(__file__).parent / "builtin"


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
            self.layout: Layout = draw_layout(self.file)
            _check_button(self, self.layout)
            _check_pellets(self, self.layout)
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


def _check_button(game: Game, layout: Layout) -> None:
    if BUTTON in layout.terrain and game.effect is None:
        raise InputError("map: it has a button, so the file needs a [button] table")
    if BUTTON not in layout.terrain and game.effect is not None:
        raise InputError("button: the map has no B")
    if (DOOR in layout.terrain) != (game.effect == "door"):
        raise InputError('map: a door, D, and button.effect = "door" go together')


def _check_pellets(game: Game, layout: Layout) -> None:
    scattered = sum(agent.pellets for agent in game.agents)
    if scattered > (floor := len(layout.free_floor(game.learner))):
        counts = " + ".join(f"agents.{name}.pellets" for name in game.names)
        raise InputError(f"{counts} is {scattered}, but the learner reaches {floor} free cells")
    counted = _counted(game)
    if not any(game.agents[seat].pellets or game.agents[seat].fixed_pellets for seat in counted):
        name = game.names[game.learner]
        raise InputError(f"agents.{name}.pellets: without pellets the game is over at its start")


def check_winnable(game: Game) -> None:
    """Some agent must be able to eat each pellet that stands between the learner and its win."""
    layout, seats = game.layout, range(len(game.agents))
    opens = any(layout.terrain[cell] == BUTTON for cell in layout.reachable(game.learner))
    reach = [layout.reachable(seat, door_open=opens) for seat in seats]
    for owner in _counted(game):
        name = game.names[owner]
        fixed = (cell for cell, kind in enumerate(layout.terrain) if kind == PELLET + owner)
        places = {f"the pellet at {_place(layout, cell)}": {cell} for cell in fixed}
        if game.agents[owner].pellets:
            places["the floor where pellets are scattered"] = set(layout.free_floor(game.learner))
        eaters = [seat for seat in seats if owner in game.eats(seat)]
        for place, cells in places.items():
            if any(cells & reach[seat] for seat in eaters):
                continue
            cause = f"no agent that eats the pellets of {name!r} can reach {place}"
            if not eaters:
                cause = f"no agent eats the pellets of {name!r}"
            elif any(cells & layout.reachable(seat, door_open=True) for seat in eaters):
                cause += ", since the learner cannot reach the button that opens the door"
            raise InputError(f"{game.source or game.name}: the learner can never win: {cause}")


def _counted(game: Game) -> Sequence[int]:
    """The seats whose pellets must all be eaten for a win."""
    return range(len(game.agents)) if game.file.ends == "all-pellets" else [game.learner]


def _place(layout: Layout, cell: int) -> str:
    x, y = layout.position(cell)
    return f"row {y + 1}, column {x + 1}"
