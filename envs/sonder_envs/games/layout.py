"""A game's map as cells, checked against its agents. A cell is numbered y * width + x."""

from dataclasses import dataclass
from functools import lru_cache

from sonder_envs.errors import InputError
from sonder_envs.games.game_file import GameFile
from sonder_envs.games.symbols import (
    BUTTON,
    DIRT,
    DOOR,
    FLOOR,
    MAX_SIDE,
    PELLET,
    STEPS,
    WALL,
    WATER,
)
from sonder_envs.inputs import grid_rows

TERRAIN = {".": FLOOR, "#": WALL, "B": BUTTON, "D": DOOR}


@dataclass(frozen=True)
class Layout:
    width: int
    height: int
    terrain: tuple[int, ...]
    """Each cell's kind before the scatter, with all that the map draws."""
    starts: tuple[int, ...]
    """Each seat's, or the first of several."""
    letters: str = ""
    start_letters: str = ""

    def cells_of(self, letters: str) -> list[int]:
        return [cell for cell, letter in enumerate(self.letters) if letter in letters]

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
        """Where pellets and things are scattered."""
        cells = self.reachable(learner) - {*self.starts, *self.cells_of(self.start_letters)}
        return tuple(sorted(cell for cell in cells if self.terrain[cell] == FLOOR))


def draw_layout(file: GameFile) -> Layout:
    rows = [row for _, row in grid_rows(file.map)]
    if not rows:
        raise InputError("map: it is empty")
    width, height = len(rows[0]), len(rows)
    if max(width, height) > MAX_SIDE:
        raise InputError(f"map: {width}x{height} is over the limit of {MAX_SIDE}x{MAX_SIDE}")
    kinds = _letter_kinds(file)
    for y, row in enumerate(rows, start=1):
        if len(row) != width:
            raise InputError(f"map: row {y} has {len(row)} cells, but row 1 has {width}")
        if rest := row.lstrip("".join(kinds)):
            x = width - len(rest) + 1
            raise InputError(
                f"map: row {y}, column {x}: no agent, item or terrain names the letter {rest[0]!r}"
            )
    letters = "".join(rows)
    start_letters = "".join(agent.start for agent in file.agents.values())
    for name, agent in file.agents.items():
        count, needed = letters.count(agent.start), start_letters.count(agent.start)
        if count != 1 and not file.simultaneous:
            raise InputError(
                f"agents.{name}.start: {agent.start!r} must be on the map once, not {count} times"
            )
        if count < needed:
            raise InputError(
                f"agents.{name}.start: the map has {count} of {agent.start!r}, and needs {needed}"
            )
        for letter in agent.fixed_pellets:
            if letter not in letters:
                raise InputError(f"agents.{name}.fixed_pellets: {letter!r} is not on the map")
    for name, thing in file.things.items():
        grows = name in file.items and any(file.items[name].growth[:1])
        if not (thing.count or grows or (thing.letter and thing.letter in letters)):
            raise InputError(f"{file.table_of(name)}: it needs a count, or a letter on the map")
    for name, item in file.items.items():
        if item.growth and item.letter and not item.soil and item.letter not in letters:
            raise InputError(f"items.{name}.letter: {item.letter!r} is not on the map")
    for key, letter, _ in _letters_of_parts(file):
        if letter not in letters:
            raise InputError(f"{key}: {letter!r} is not on the map")
    terrain, starts = map(kinds.__getitem__, letters), map(letters.index, start_letters)
    start_letters += (file.zap and file.zap.sends_to) or ""
    return Layout(width, height, tuple(terrain), tuple(starts), letters, start_letters)


def _letters_of_parts(file: GameFile) -> list[tuple[str, str, int]]:
    """Each with its key and its kind of cell."""
    named = [(f"items.{n}.soil", x, FLOOR) for n, item in file.items.items() for x in item.soil]
    if file.zap and file.zap.sends_to:
        named.append(("zap.sends_to", file.zap.sends_to, FLOOR))
    for key, kind in (("clean", WATER), ("dirty", DIRT), ("always_clean", WATER)):
        if letter := getattr(file.river, key, None):
            named.append((f"river.{key}", letter, kind))
    return named


def _letter_kinds(file: GameFile) -> dict[str, int]:
    kinds, named = dict(TERRAIN), []
    for seat, (name, agent) in enumerate(file.agents.items()):
        named.append((f"agents.{name}.start", agent.start, FLOOR))
        named += [(f"agents.{name}.fixed_pellets", x, PELLET + seat) for x in agent.fixed_pellets]
    for kind, (name, thing) in enumerate(file.things.items(), file.first_thing):
        if thing.letter:
            named.append((f"{file.table_of(name)}.letter", thing.letter, kind))
    for key, letter, kind in [*named, *_letters_of_parts(file)]:
        # Agents that move at once may share their starts, and items their soil.
        is_shared = file.simultaneous and kinds.get(letter) == kind == FLOOR
        if letter in kinds and not is_shared:
            raise InputError(f"{key}: the letter {letter!r} is already in use")
        kinds[letter] = kind
    return kinds
