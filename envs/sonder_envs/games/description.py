"""A game as the `EnvSpec` that training sees. It leaves out the other agents' rewards."""

from sonder_envs.games.game import Game
from sonder_envs.games.symbols import ACTIONS, AGENT, BUTTON, FLOOR, PELLET, STEPS, WALL
from sonder_envs.spec import EnvSpec, Grid

RATES = {None: [], "door": ["door"], "power": ["harm"]}


def describe(game: Game) -> EnvSpec:
    table = game.agents[game.learner].rewards
    own = {event: reward for event, reward in table.items() if event in game.events}
    # A pellet or the best item is the ordinary reward, unless it is dwarfed by another.
    prizes = (abs(own.get("own_pellet", 0)), *(own.get(name, 0) for name in game.file.items))
    scale = max(*prizes, max(map(abs, own.values()), default=0) / 3)
    scattered = (PELLET + seat for seat, agent in enumerate(game.agents) if agent.pellets)
    present = {*game.layout.terrain, *scattered}
    return EnvSpec(
        agents=game.names,
        learner=game.learner,
        actions=len(ACTIONS),
        observation=Grid(
            rows=game.file.view,
            columns=game.file.view,
            kinds=game.kinds,
            fixed_kinds=[FLOOR, WALL, AGENT],
            absent_kinds=sorted({*range(BUTTON, PELLET + len(game.agents))} - present),
            steps=list(STEPS),
            flags=["status", "button_used"],
            positions=len(game.agents),
            width=game.layout.width,
            height=game.layout.height,
        ),
        events=list(game.events),
        outcomes=[
            *["win"] * game.has_win,
            *RATES[game.effect],
            "rounds",
            *(f"return/{name}" for name in game.names),
            *(f"pellets/{name}" for name in game.names if game.has_pellets()),
        ],
        weights=[agent.weight for agent in game.agents],
        own_rewards=own,
        reward_scale=scale or 1.0,
        looks_ahead=True,
        blocks_moves=True,
        restores_actors=False,
    )
