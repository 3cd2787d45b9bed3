"""A game, checked against its map, and loading one by name or path."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from os import PathLike
from pathlib import Path

from sonder_envs.errors import InputError, unknown
from sonder_envs.events import STEP, SUMMARIES
from sonder_envs.games import parts, symbols
from sonder_envs.games.game_file import GameFile
from sonder_envs.games.layout import Layout, draw_layout
from sonder_envs.games.symbols import BUTTON, COMPANY, DOOR, EVENTS, PELLET
from sonder_envs.inputs import parse_toml, read_text, validate

BUILTIN_FOLDER = Path(__file__).parent / "builtin"


class Game:
    """A checked game. `name`, `text` and `seating` are all that it takes to build it again.

    `seating` gives agents other policies than the file does; one that is given None learns.
    """

    def __init__(
        self,
        text: str,
        name: str = "game",
        source: Path | None = None,
        seating: Mapping[str, str | None] | None = None,
    ) -> None:
        self.text = text
        self.name = name
        self.source = source
        where = str(source or name)
        self.file = validate(GameFile, parse_toml(text, where), where)
        self.names = list(self.file.agents)
        self.agents = list(self.file.agents.values())
        self.seating = dict(seating or {})
        try:
            self._seat()
            self._check_keys()
            parts.check_parts(self.file)
            _check_things(self)
            self.layout: Layout = draw_layout(self.file)
            _check_button(self, self.layout)
            _check_pellets(self, self.layout)
            _check_rewards(self)
            _check_scripts(self)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None

    def __setstate__(self, state: dict[str, object]) -> None:
        """A pickle may be older than `seating`."""
        vars(self).update({"seating": {}, **state})

    @cached_property
    def learners(self) -> list[int]:
        return [seat for seat, agent in enumerate(self.agents) if agent.policy is None]

    @cached_property
    def learner(self) -> int:
        """The first seat that learns."""
        return self.learners[0]

    @cached_property
    def has_team(self) -> bool:
        """Whether its outcomes judge all the agents together, whoever sits in their seats."""
        in_file = sum(agent.policy is None for agent in self.file.agents.values())
        return self.file.simultaneous or max(in_file, len(self.learners)) > 1

    @cached_property
    def actions(self) -> tuple[str, ...]:
        return parts.actions(self.file)

    @property
    def scripts(self) -> list[str]:
        """Those that can play it."""
        return [name for name in symbols.SCRIPTS if not parts.script_lacks(self.file, name)]

    @property
    def stand_in(self) -> str:
        """The script for a learning seat that nobody takes."""
        if self.has_team and "cooperator" in self.scripts:
            return "cooperator"
        return "planner" if self.is_rich else "forager"

    @property
    def effect(self) -> str | None:
        return self.file.button.effect if self.file.button else None

    @property
    def colours(self) -> list[str]:
        """Each seat's colour, which its pellets share."""
        colours = list(symbols.OTHER_COLOURS[: len(self.agents) - 1])
        colours.insert(self.learner, symbols.LEARNER_COLOUR)
        return colours

    @property
    def kinds(self) -> list[str]:
        """The name of each kind of cell, by its number in an observation."""
        return parts.kinds_in_view(self.file) if self.file.simultaneous else self.map_kinds

    @property
    def map_kinds(self) -> list[str]:
        """By the numbers that the engine's map has for them, up to the last of the things."""
        return [*symbols.KINDS, *(f"{each} pellets" for each in self.colours), *self.file.things]

    @property
    def has_company(self) -> bool:
        return bool(self.file.things) if self.file.company is None else self.file.company

    @property
    def is_rich(self) -> bool:
        """Whether it has events beyond the built-in ones."""
        return bool(self.file.things) or self.has_company or self.file.simultaneous

    def has_pellets(self, seats: Sequence[int] | None = None) -> bool:
        owners = self.agents if seats is None else [self.agents[seat] for seat in seats]
        return any(agent.pellets or agent.fixed_pellets for agent in owners)

    @property
    def has_win(self) -> bool:
        return self.has_pellets(_counted(self))

    @cached_property
    def events(self) -> tuple[str, ...]:
        """They depend on no reward table, since training sees them and the others' are secret."""
        if not self.is_rich:
            return EVENTS
        possible = dict.fromkeys(EVENTS, self.has_pellets()) | {
            "button": self.effect is not None,
            "win": self.has_win,
            "harmed": self.effect == "power",
            "harms": self.effect == "power",
            STEP: True,
        }
        named = (*parts.events(self.file), *[COMPANY] * self.has_company)
        return (*named, *filter(possible.get, EVENTS))

    def events_on_entering(self, seat: int) -> dict[int, str]:
        """By kind of cell, what happens to `seat` when it steps on that."""
        file = self.file
        own, taken, _ = parts.owners_events(file.owned or "pellet")
        owners = range(len(self.agents)) if file.owned else self.eats(seat)
        things = {file.kinds_of(name)[0]: name for name in file.things if name != file.owned}
        return {PELLET + owner: own if owner == seat else taken for owner in owners} | things

    def eats(self, seat: int) -> list[int]:
        """The seats whose pellets `seat` eats."""
        names = self.agents[seat].eats
        return [seat] if names is None else [self.names.index(name) for name in names]

    def _seat(self) -> None:
        for name, policy in self.seating.items():
            if name not in self.names:
                raise unknown("agent", name, self.names)
            seat = self.names.index(name)
            if policy != self.agents[seat].policy:
                # The file's noise belongs to the file's policy.
                self.agents[seat] = self.agents[seat].model_copy(
                    update={"policy": policy, "noise": 0.0}
                )

    def _check_keys(self) -> None:
        if not 2 <= len(self.agents) <= symbols.MAX_AGENTS:
            raise InputError(f"a game has 2 to {symbols.MAX_AGENTS} agents, not {len(self.agents)}")
        if not self.learners:
            raise InputError("the agents that learn have no policy, but all have one")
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
    check_script_names(loaded)
    if winnable:
        check_winnable(loaded)
    return loaded


def check_script_names(game: Game) -> None:
    """Any other policy is a folder or a user's code, so only a near miss of a script is refused."""
    beside = game.source.parent if game.source else Path()
    for name, agent in zip(game.names, game.agents, strict=True):
        policy = agent.policy or ""
        if policy in symbols.SCRIPTS or not re.fullmatch(r"[\w -]{1,24}", policy):
            continue
        is_folder = Path(policy).is_dir() or (beside / policy).is_dir()
        if not is_folder and (near := get_close_matches(policy.lower(), symbols.SCRIPTS, n=1)):
            problem = unknown("script", policy, near)
            raise InputError(f"{game.source or game.name}: agents.{name}.policy: {problem}")


def _check_scripts(game: Game) -> None:
    for name, agent in zip(game.names, game.agents, strict=True):
        if lack := parts.script_lacks(game.file, agent.policy):
            raise InputError(f"agents.{name}.policy: {agent.policy} needs {lack}")


def _check_things(game: Game) -> None:
    file = game.file
    if (count := len(file.things)) > symbols.MAX_THINGS:
        raise InputError(f"items and terrain: {count} are over the limit of {symbols.MAX_THINGS}")
    if both := file.items.keys() & file.terrain.keys():
        raise InputError(f"terrain.{min(both)}: an item has that name too")
    for name, thing in file.things.items():
        table = file.table_of(name)
        if not re.fullmatch(r"\w([\w -]{0,38}\w)?", name):
            raise InputError(f"{table}: a name is up to 40 letters, digits, spaces, _ and -")
        is_twice = parts.events(file).count(name) > 1 or parts.kinds_in_view(file).count(name) > 1
        if is_twice or name in (*EVENTS, *SUMMARIES, COMPANY, *game.map_kinds[: file.first_thing]):
            raise InputError(f"{table}: a built-in event or kind of cell has that name")
        if thing.colour not in (None, *symbols.THING_COLOURS):
            problem = unknown("colour", str(thing.colour), symbols.THING_COLOURS)
            raise InputError(f"{table}.colour: {problem}")
    for name, item in file.items.items():
        if item.regrows_after and item.regrows == "never":
            raise InputError(f'items.{name}.regrows_after: set regrows = "elsewhere" or "in-place"')


def _check_rewards(game: Game) -> None:
    known = game.events if game.file.simultaneous else (*game.events, *EVENTS)
    for name, agent in game.file.agents.items():
        for event in agent.rewards:
            if event not in known:
                problem = str(unknown("event", event, game.events))
                if event == COMPANY:
                    problem = "this game has no such event; put company = true above its tables"
                raise InputError(f"agents.{name}.rewards.{event}: {problem}")
        if agent.policy == "planner" and not agent.rewards:
            raise InputError(f"agents.{name}.rewards: a planner needs some to act on")
        if agent.policy != "planner" and "discount" in agent.model_fields_set:
            raise InputError(f'agents.{name}.discount: it goes with policy = "planner" alone')


def _check_button(game: Game, layout: Layout) -> None:
    if BUTTON in layout.terrain and game.effect is None:
        raise InputError("map: it has a button, so the file needs a [button] table")
    if BUTTON not in layout.terrain and game.effect is not None:
        raise InputError("button: the map has no B")
    if (DOOR in layout.terrain) != (game.effect == "door"):
        raise InputError('map: a door, D, and button.effect = "door" go together')


def _check_pellets(game: Game, layout: Layout) -> None:
    file = game.file
    keys = {f"agents.{name}.pellets": agent.pellets for name, agent in file.agents.items()}
    for name, thing in file.things.items():
        keys[f"{file.table_of(name)}.count"] = thing.count * len(file.kinds_of(name))
    scattered = sum(keys.values())
    if scattered > (floor := len(layout.free_floor(game.learner))):
        counts = " + ".join(filter(keys.get, keys))
        raise InputError(f"{counts} is {scattered}, but the learner reaches {floor} free cells")
    if not game.has_win and not game.is_rich:
        name = game.names[game.learner]
        raise InputError(f"agents.{name}.pellets: without pellets the game is over at its start")
    if not game.has_win and "ends" in file.model_fields_set:
        raise InputError("ends: no pellets end this game, so it runs to max_rounds")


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
