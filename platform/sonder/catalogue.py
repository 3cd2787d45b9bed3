"""`sonder.list`: what is built in."""

from dataclasses import dataclass

from sonder.cooperation.catalogue import scenarios
from sonder_envs.games.game import Game, builtin_games, load_game
from sonder_policies.settings import METHODS
from sonder_policies.tabular.settings import RULES

BUTTONS = {None: "no button", "door": "a button opens the door", "power": "a button gives power"}


@dataclass(frozen=True)
class Catalogue:
    """Each name with a line about it."""

    games: dict[str, str]
    methods: dict[str, str]
    scenarios: dict[str, str]
    sharing_rules: dict[str, str]


def _about(game: Game) -> str:
    if len(game.learners) > 1:
        file = game.file
        things = [f"owned {name}s" if name == file.owned else name for name in file.things]
        things += ["a river to clean"] * bool(file.river) + ["zaps"] * bool(file.zap)
        order = "at once" if file.simultaneous else "in turn"
        return f"{len(game.learners)} learn, and move {order}; {', '.join(things)}"
    others = [
        f"a {agent.policy}"
        + (" that wants the door open" if agent.door_first else "")
        + ("" if agent.pellets or agent.fixed_pellets or game.is_rich else " with no pellets")
        for agent in game.agents
        if agent.policy
    ]
    return f"beside {' and '.join(others)}; {', '.join(game.file.things) or BUTTONS[game.effect]}"


def list() -> Catalogue:
    """The built-in games, methods, scenarios and sharing rules."""
    return Catalogue(
        games={name: _about(load_game(name)) for name in builtin_games()},
        methods={name: method.summary for name, method in METHODS.items()},
        scenarios=scenarios(),
        sharing_rules={name: rule.description for name, rule in RULES.items()},
    )
