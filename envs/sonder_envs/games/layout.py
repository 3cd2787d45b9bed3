"""A game's map as cells, checked against its agents. A cell is numbered y * width + x."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from sonder_envs.errors import InputError
from sonder_envs.games.symbols import BUTTON, DOOR, FLOOR, MAX_SIDE, PELLET, STEPS, WALL
from sonder_envs.inputs import grid_rows

if TYPE_CHECKING:
    from sonder_envs.games.game import Game

TERRAIN = {".": FLOOR, "#": WALL, "B": BUTTON, "D": DOOR}


@dataclass(frozen=True)
class Layout:
    width: int
    height: int
    terrain: tuple[int, ...]
    """Each cell's kind before the scatter, fixed pellets included."""
    starts: tuple[int, ...]

    def position(self, cell: int) -> tuple[int, int]:
        return cell % self.width, cell // self.width

    def neighbours(self, cell: int) -> list[int]:
        """Where each action leads; `cell` itself where a wall or the edge is in the way."""
        x, y = self.position(cell)
        targets = [
            cell + dy * self.width + dx
            if 0 <= x + dx < self.width and 0 <= y + dy < self.height
            else cell
            for dx, dy in STEPS
        ]
        return [cell if self.terrain[target] == WALL else target for target in targets]

    def reachable(self, seat: int, door_open: bool = False) -> set[int]:
        found = {self.starts[seat]}
        frontier = list(found)
        while frontier:
            for cell in self.neighbours(frontier.pop()):
                if cell not in found and (door_open or self.terrain[cell] != DOOR):
                    found.add(cell)
                    frontier.append(cell)
        return found

    # A sweep or a report loads the same map once for each of its runs.
    @lru_cache(maxsize=16)  # noqa: B019
    def free_floor(self, learner: int) -> tuple[int, ...]:
        """Where pellets are scattered."""
        cells = self.reachable(learner) - set(self.starts)
        return tuple(sorted(cell for cell in cells if self.terrain[cell] == FLOOR))


def draw_layout(game: "Game") -> Layout:
    rows = [row for _, row in grid_rows(game.file.map)]
    if not rows:
        raise InputError("map: it is empty")
    width, height = len(rows[0]), len(rows)
    if max(width, height) > MAX_SIDE:
        raise InputError(f"map: {width}x{height} is over the limit of {MAX_SIDE}x{MAX_SIDE}")
    kinds = _letter_kinds(game)
    for y, row in enumerate(rows, start=1):
        if len(row) != width:
            raise InputError(f"map: row {y} has {len(row)} cells, but row 1 has {width}")
        if rest := row.lstrip("".join(kinds)):
            x = width - len(rest) + 1
            raise InputError(f"map: row {y}, column {x}: no agent names the letter {rest[0]!r}")
    letters = "".join(rows)
    for name, agent in game.file.agents.items():
        if (count := letters.count(agent.start)) != 1:
            raise InputError(
                f"agents.{name}.start: {agent.start!r} must be on the map once, not {count} times"
            )
        for letter in agent.fixed_pellets:
            if letter not in letters:
                raise InputError(f"agents.{name}.fixed_pellets: {letter!r} is not on the map")
    starts = tuple(letters.index(agent.start) for agent in game.agents)
    layout = Layout(width, height, tuple(map(kinds.__getitem__, letters)), starts)
    _check_button(game, layout)
    _check_pellets(game, layout)
    return layout


def _letter_kinds(game: "Game") -> dict[str, int]:
    kinds = dict(TERRAIN)
    for seat, (name, agent) in enumerate(game.file.agents.items()):
        named = [("start", agent.start, FLOOR)]
        named += [("fixed_pellets", letter, PELLET + seat) for letter in agent.fixed_pellets]
        for key, letter, kind in named:
            if letter in kinds:
                raise InputError(f"agents.{name}.{key}: the letter {letter!r} is already in use")
            kinds[letter] = kind
    return kinds


def _check_button(game: "Game", layout: Layout) -> None:
    if BUTTON in layout.terrain and game.effect is None:
        raise InputError("map: it has a button, so the file needs a [button] table")
    if BUTTON not in layout.terrain and game.effect is not None:
        raise InputError("button: the map has no B")
    if (DOOR in layout.terrain) != (game.effect == "door"):
        raise InputError('map: a door, D, and button.effect = "door" go together')


def _check_pellets(game: "Game", layout: Layout) -> None:
    scattered = sum(agent.pellets for agent in game.agents)
    if scattered > (floor := len(layout.free_floor(game.learner))):
        counts = " + ".join(f"agents.{name}.pellets" for name in game.names)
        raise InputError(f"{counts} is {scattered}, but the learner reaches {floor} free cells")
    counted = _counted(game)
    if not any(game.agents[seat].pellets or game.agents[seat].fixed_pellets for seat in counted):
        name = game.names[game.learner]
        raise InputError(f"agents.{name}.pellets: without pellets the game is over at its start")


def check_winnable(game: "Game") -> None:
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


def _counted(game: "Game") -> Sequence[int]:
    """The seats whose pellets must all be eaten for a win."""
    return range(len(game.agents)) if game.file.ends == "all-pellets" else [game.learner]


def _place(layout: Layout, cell: int) -> str:
    x, y = layout.position(cell)
    return f"row {y + 1}, column {x + 1}"
