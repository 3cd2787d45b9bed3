"""A game as the `EnvSpec` that training sees. It leaves out the other agents' rewards."""

from typing import Any

from sonder_envs.games import parts
from sonder_envs.games.game import Game
from sonder_envs.games.symbols import AGENT, BUTTON, CLEANED, FLOOR, NEAR, PELLET, STAY, STEPS, WALL
from sonder_envs.spec import EnvSpec, Grid, scales_of

RATES = {None: [], "door": ["door"], "power": ["harm"]}
TEAM_OUTCOMES = ["team_return", "equality"]


def describe(game: Game) -> EnvSpec:
    file, table, teammates = game.file, game.agents[game.learner].rewards, game.learners[1:]
    return EnvSpec(
        agents=game.names,
        learner=game.learner,
        teammates=teammates,
        alike=bool(teammates) and all(game.agents[seat].rewards == table for seat in teammates),
        actions=len(game.actions),
        observation=_grid(game),
        events=list(game.events),
        outcomes=[
            *["win"] * game.has_win,
            *RATES[game.effect],
            "rounds",
            *(f"return/{name}" for name in game.names),
            *(f"pellets/{name}" for name in game.names if game.has_pellets()),
            *["own_share"] * bool(file.owned),
            *[CLEANED] * bool(file.river),
            *TEAM_OUTCOMES * game.has_team,
        ],
        weights=[agent.weight for agent in game.agents],
        own_rewards=_own_rewards(game, game.learner),
        **_state(game),
        **scales_of([_reward_scale(game, seat) for seat in game.learners]),
        looks_ahead=not (file.simultaneous or teammates),
        in_step=file.simultaneous,
        blocks_moves=True,
        restores_actors=False,
    )


def _own_rewards(game: Game, seat: int) -> dict[str, float]:
    table = game.agents[seat].rewards
    return {event: reward for event, reward in table.items() if event in game.events}


def _reward_scale(game: Game, seat: int) -> float:
    """A pellet or the best item is the ordinary reward, unless it is dwarfed by another."""
    own, own_item = _own_rewards(game, seat), parts.owners_events(game.file.owned or "pellet")[0]
    prizes = (abs(own.get(own_item, 0)), *(own.get(name, 0) for name in game.file.items))
    return max(*prizes, max(map(abs, own.values()), default=0) / 3) or 1.0


def telling_cells(game: Game) -> list[int]:
    """Where moves are simultaneous, the cells that may hold an item or dirt."""
    file, layout = game.file, game.layout
    river = [(file.river.clean or "") + (file.river.dirty or "")] if file.river else []
    cells = {*layout.cells_of("".join(river))}
    for item in file.items.values():
        drawn = layout.cells_of((item.letter or "") + item.soil)
        is_anywhere = not drawn or item.count or item.regrows == "elsewhere"
        cells.update(drawn, layout.free_floor(game.learner) if is_anywhere else ())
    return sorted(cells) if file.simultaneous else []


def _state(game: Game) -> dict[str, Any]:
    cells, file, width = telling_cells(game), game.file, game.layout.width
    patches = [
        kind
        for name, item in file.items.items()
        if cells and len({*item.growth}) > 1
        for kind in file.kinds_of(name)
    ]
    if not patches:
        return {"state": len(cells)}
    names, kinds = parts.names_in_view(file, game.learner), parts.kinds_in_view(file)
    places = {(cell % width, cell // width): place for place, cell in enumerate(cells)}
    around = ([(x + across, y + down) for across, down in NEAR] for x, y in places)
    return {
        "state": len(cells),
        "patch_kinds": [kinds.index(names[kind]) for kind in patches],
        "near": [[places[cell] for cell in each if cell in places] for each in around],
    }


def _grid(game: Game) -> Grid:
    file, side, count = game.file, game.file.view, len(game.actions)
    common: dict[str, Any] = {
        "rows": side,
        "columns": side,
        "fixed_kinds": [FLOOR, WALL, AGENT],
        "steps": [STEPS[min(action, STAY)] for action in range(count)],
        "width": game.layout.width,
        "height": game.layout.height,
    }
    if not file.simultaneous:
        scattered = (PELLET + seat for seat, agent in enumerate(game.agents) if agent.pellets)
        present = {*game.layout.terrain, *scattered}
        return Grid(
            **common,
            kinds=game.kinds,
            absent_kinds=sorted({*range(BUTTON, PELLET + len(game.agents))} - present),
            flags=["status", "button_used"],
            positions=len(game.agents),
        )
    if file.facing:
        # The moves and the facings both go round clockwise.
        turned = [[(a - f) % STAY if a < STAY else a for a in range(count)] for f in range(STAY)]
        common |= {"facing": side * side + 2, "turned": turned}
        if (row := parts.rows_ahead(file)) != side // 2:
            common["viewer"] = row * side + side // 2
    return Grid(**common, kinds=game.kinds, positions=1, seats=len(game.agents))
