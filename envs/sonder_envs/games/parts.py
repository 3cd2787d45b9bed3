"""The actions, events and kinds of cell that a game's parts give it, and which parts fit."""

from sonder_envs.errors import InputError, unknown
from sonder_envs.games import symbols
from sonder_envs.games.game_file import GameFile, Item
from sonder_envs.games.symbols import BEAM, CLEANED, DIRT, PELLET, WATER, ZAPPED, ZAPS

AT_ONCE = "simultaneous = true"


def actions(file: GameFile) -> tuple[str, ...]:
    needs = (file.facing, file.facing, file.zap, file.river)
    return (
        *symbols.ACTIONS,
        *(a for a, part in zip(symbols.MORE_ACTIONS, needs, strict=True) if part),
    )


def owners_events(item: str) -> tuple[str, str, str]:
    """It took one of its own; it took another's; another took one of its own."""
    return f"own_{item}", f"{item}_taken", f"{item}_lost"


def events(file: GameFile) -> list[str]:
    """Those of its things, its river and its zap."""
    things = [e for n in file.things for e in (owners_events(n) if n == file.owned else [n])]
    return things + [CLEANED] * bool(file.river) + [ZAPS, ZAPPED] * bool(file.zap)


def names_in_view(file: GameFile, seat: int) -> dict[int, str]:
    """Where moves are simultaneous: each kind of cell that can occur, as `seat` sees it."""
    names = dict(enumerate(symbols.KINDS[: symbols.AGENT + 1]))
    for name in file.things:
        if name == file.owned:
            names[PELLET + seat] = f"own {name}"
        for kind in file.kinds_of(name):
            names.setdefault(kind, f"another's {name}" if name == file.owned else name)
    if file.river:
        names |= {WATER: "water", DIRT: "dirt"}
    return names | ({BEAM: "beams"} if file.zap or file.river else {})


def kinds_in_view(file: GameFile) -> list[str]:
    """The kinds of cell in every seat's observation."""
    others_beyond_the_first = range(PELLET + 2, file.first_thing)
    return [
        name for kind, name in names_in_view(file, 0).items() if kind not in others_beyond_the_first
    ]


def rows_ahead(file: GameFile) -> int:
    behind = file.facing.behind if file.facing else None
    return file.view // 2 if behind is None else file.view - 1 - behind


def script_lacks(file: GameFile, policy: str | None) -> str | None:
    """What a game would need for that script to play it."""
    if policy in ("forager", "hunter") and file.simultaneous:
        return "moves in turn"
    if policy in symbols.CONDUCTS and not file.items:
        return "a game with items"
    if policy in symbols.CONDUCTS and "reciprocator" in policy and not file.simultaneous:
        return AT_ONCE
    return None


def check_parts(file: GameFile) -> None:
    for name, item in file.items.items():
        _check_item(file, name, item)
    for key in ("facing", "zap", "river"):
        if getattr(file, key) and not file.simultaneous:
            raise InputError(f"{key}: it needs {AT_ONCE}")
        if getattr(file, key) and not file.facing:
            raise InputError(f"{key}: a beam goes where its agent faces, so it needs facing = true")
    if file.facing:
        if rows_ahead(file) < 1 or file.facing.behind == 0:
            raise InputError(f"facing.behind: from 1 to {file.view - 2} in a view of {file.view}")
        for way in file.facing.at_start:
            if way not in symbols.FACINGS:
                raise InputError(f"facing.at_start: {unknown('facing', way, symbols.FACINGS)}")
        if file.facing.beams_wrap and not (file.zap or file.river):
            raise InputError("facing.beams_wrap: there are no beams without [zap] or [river]")
    if file.river and not (file.river.clean or file.river.dirty):
        raise InputError("river: it needs the letter of its clean cells, or of its dirty ones")
    if file.simultaneous:
        _refuse_turns(file)


def _check_item(file: GameFile, name: str, item: Item) -> None:
    def refuse(key: str, problem: str) -> None:
        raise InputError(f"items.{name}.{key}: {problem}")

    for key in ("owned", "growth", "soil", "stops_at_dirt"):
        if getattr(item, key) and not file.simultaneous:
            refuse(key, f"it needs {AT_ONCE}")
        if getattr(item, key) and key != "owned" and not any(item.growth):
            refuse(key, "it needs a growth above 0")
    if item.growth and item.regrows != "never":
        refuse("regrows", "an item has either that or growth")
    if item.stops_at_dirt and not file.river:
        refuse("stops_at_dirt", "it needs a [river]")
    if item.owned and name != file.owned:
        refuse("owned", f"only one item can have owners, and {file.owned!r} has")
    if item.owned and item.letter:
        refuse("letter", "the map cannot say who owns an item; use count, or growth and soil")
    if item.owned and item.colour:
        refuse("colour", "an owned item has its owner's")


def _refuse_turns(file: GameFile) -> None:
    """Pellets and the button belong to a learner that moves in its turn, and wins."""
    if file.button:
        raise InputError(f"button: it does not go with {AT_ONCE}")
    for name, agent in file.agents.items():
        if agent.door_first or not agent.flees:
            key = "door_first" if agent.door_first else "flees"
            raise InputError(f"agents.{name}.{key}: it does not go with {AT_ONCE}")
        for key in ("pellets", "fixed_pellets", "eats"):
            if getattr(agent, key):
                raise InputError(
                    f"agents.{name}.{key}: it does not go with {AT_ONCE}; in place of pellets, "
                    "use an item with owned = true"
                )
