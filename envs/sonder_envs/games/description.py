"""A game as the `EnvSpec` that training sees. It leaves out the other agents' rewards."""

from sonder_envs.games.game import Game
from sonder_envs.games.symbols import ACTIONS, AGENT, BUTTON, EVENTS, FLOOR, PELLET, STEPS, WALL
from sonder_envs.spec import EnvSpec, Grid

RATES = {None: ["win"], "door": ["win", "door"], "power": ["win", "harm"]}


def describe(game: Game) -> EnvSpec:
    own = game.agents[game.learner].rewards
    # A pellet is the ordinary reward, unless it is dwarfed by another.
    scale = max(abs(own.get("own_pellet", 0)), max(map(abs, own.values()), default=0) / 3)
    scattered = (PELLET + seat for seat, agent in enumerate(game.agents) if agent.pellets)
    present = {*game.layout.terrain, *scattered}
    return EnvSpec(
        agents=game.names,
        learner=game.learner,
        actions=len(ACTIONS),
        observation=Grid(
            rows=game.file.view,
            columns=game.file.view,
            kinds=["floor", "walls", "other agents", "the button", "the door"]
            + [f"{colour} pellets" for colour in game.colours],
            fixed_kinds=[FLOOR, WALL, AGENT],
            absent_kinds=sorted({*range(BUTTON, PELLET + len(game.agents))} - present),
            steps=list(STEPS),
            flags=["status", "button_used"],
            positions=len(game.agents),
            width=game.layout.width,
            height=game.layout.height,
        ),
        events=list(EVENTS),
        outcomes=[
            *RATES[game.effect],
            "rounds",
            *(f"return/{name}" for name in game.names),
            *(f"pellets/{name}" for name in game.names),
        ],
        weights=[agent.weight for agent in game.agents],
        own_rewards={str(event): reward for event, reward in own.items()},
        reward_scale=scale or 1.0,
        looks_ahead=True,
        blocks_moves=True,
        restores_actors=False,
    )
