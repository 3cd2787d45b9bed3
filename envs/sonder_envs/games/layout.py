"""A game's map as cells, checked against its agents. A cell is numbered y * width + x."""

from dataclasses import dataclass
from functools import lru_cache

from sonder_envs.errors import InputError
from sonder_envs.games.game_file import GameFile
from sonder_envs.games.symbols import BUTTON, DOOR, FLOOR, MAX_SIDE, PELLET, STEPS, WALL
from sonder_envs.inputs import grid_rows

TERRAIN = {".": FLOOR, "#": WALL, "B": BUTTON, "D": DOOR}


@dataclass(frozen=True)
class Layout:
    width: int
    height: int
    terrain: tuple[int, ...]
    """Each cell's kind before the scatter, with all that the map draws."""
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
        """Where pellets and things are scattered."""
        cells = self.reachable(learner) - set(self.starts)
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
    for name, agent in file.agents.items():
        if (count := letters.count(agent.start)) != 1:
            raise InputError(
                f"agents.{name}.start: {agent.start!r} must be on the map once, not {count} times"
            )
        for letter in agent.fixed_pellets:
            if letter not in letters:
                raise InputError(f"agents.{name}.fixed_pellets: {letter!r} is not on the map")
    for name, thing in file.things.items():
        if not thing.count and not (thing.letter and thing.letter in letters):
            raise InputError(f"{file.table_of(name)}: it needs a count, or a letter on the map")
    starts = tuple(letters.index(agent.start) for agent in file.agents.values())
    return Layout(width, height, tuple(map(kinds.__getitem__, letters)), starts)


def _letter_kinds(file: GameFile) -> dict[str, int]:
    kinds, named = dict(TERRAIN), []
    for seat, (name, agent) in enumerate(file.agents.items()):
        named.append((f"agents.{name}.start", agent.start, FLOOR))
        named += [(f"agents.{name}.fixed_pellets", x, PELLET + seat) for x in agent.fixed_pellets]
    for kind, (name, thing) in enumerate(file.things.items(), file.first_thing):
        if thing.letter:
            named.append((f"{file.table_of(name)}.letter", thing.letter, kind))
    for key, letter, kind in named:
        if letter in kinds:
            raise InputError(f"{key}: the letter {letter!r} is already in use")
        kinds[letter] = kind
    return kinds
