"""Who learns and who plays which policy, where a user says otherwise than the game file."""

from collections.abc import Mapping
from typing import Any

from sonder_envs.errors import InputError
from sonder_envs.games.game import Game, check_script_names

THE_REST = "*"


def reseated(game: Game, learner: Any, others: Mapping[str, str]) -> Game:
    """`learner` is one name or several, which then are all that learn. None leaves that to the
    file and `others`, in which "*" stands for all but the learners, or all but the first."""
    if learner is None and not others:
        return game
    names = [learner] if isinstance(learner, str) else learner or []
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError(f"learner: an agent's name or a list of names, not {learner!r:.60}")
    if both := others.keys() & set(names):
        raise InputError(f"{min(both)!r} cannot both learn and have a policy")
    asked = dict(game.seating)
    if THE_REST in others:
        staying = names or [game.names[game.learner]]
        asked |= {name: others[THE_REST] for name in game.names if name not in staying}
    asked |= {name: policy for name, policy in others.items() if name != THE_REST}
    asked |= dict.fromkeys(names)
    in_file = game.file.agents
    seating = {n: p for n, p in asked.items() if n not in in_file or in_file[n].policy != p}
    seated = Game(game.text, game.name, game.source, seating)
    for name in (seated.names[seat] for seat in seated.learners):
        if names and name not in names:
            raise InputError(f"{name!r} does not learn, so it needs --other {name}=POLICY")
    check_script_names(seated)
    return seated
