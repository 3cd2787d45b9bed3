"""Who learns and who plays which policy, where a user says otherwise than the game file."""

from collections.abc import Mapping
from typing import Any

from sonder_envs.errors import InputError
from sonder_envs.games.game import Game


def reseated(game: Game, learner: Any, others: Mapping[str, str]) -> Game:
    """`learner` is one name or several, which then are all that learn. None leaves that to the
    file and `others`."""
    names = [learner] if isinstance(learner, str) else learner or []
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError(f"learner: an agent's name or a list of names, not {learner!r:.60}")
    if both := others.keys() & set(names):
        raise InputError(f"{min(both)!r} cannot both learn and have a policy")
    asked: dict[str, str | None] = {**game.seating, **others, **dict.fromkeys(names)}
    in_file = game.file.agents
    seating = {n: p for n, p in asked.items() if n not in in_file or in_file[n].policy != p}
    seated = Game(game.text, game.name, game.source, seating)
    for name in (seated.names[seat] for seat in seated.learners):
        if names and name not in names:
            raise InputError(f"{name!r} does not learn, so it needs --other {name}=POLICY")
    return seated
