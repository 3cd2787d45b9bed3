"""`sonder.film`."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from sonder.runs.folder import PathLike
from sonder.training.partners import seated
from sonder.training.resolver import resolve_problem
from sonder.training.stored import StoredRun
from sonder_envs.errors import InputError
from sonder_envs.games.game import Game, builtin_games
from sonder_envs.games.symbols import MAX_SIDE
from sonder_envs.inputs import Settings, validate
from sonder_envs.writing import export

if TYPE_CHECKING:
    from sonder_envs.vector_env import Actor


class _Numbers(Settings):
    seed: int = Field(ge=0, lt=2**63, strict=True)
    rounds: int = Field(ge=1, le=2000, strict=True)
    pixels: int = Field(ge=2 * MAX_SIDE, le=1024, strict=True)


def film(
    source: Game | PathLike,
    out: PathLike,
    *,
    others: Mapping[str, Any] | None = None,
    seed: int = 0,
    rounds: int = 250,
    pixels: int = 400,
    trust: Collection[str] = (),
) -> Path:
    """Writes the first `rounds` of an episode as a GIF, of at most `pixels` a side for the map.

    `source` is a finished run, whose first seed plays its learning seats, or a game, in which a
    script stands in for them. `others` gives any seat a policy, and "*" all the rest.
    """
    numbers = validate(_Numbers, {"seed": seed, "rounds": rounds, "pixels": pixels}, "")
    if (path := Path(out).expanduser()).suffix.lower() != ".gif":
        raise InputError(f"{path}: a film's name ends in .gif")
    is_run = not isinstance(source, Game) and Path(source).expanduser().is_dir()
    run = StoredRun(source, trust) if is_run and source not in builtin_games() else None  # type: ignore[arg-type]
    problem = run.problem if run else resolve_problem(source, {}, {})
    game = problem.game
    stand_ins = {} if run else dict.fromkeys(game.learners, (game.stand_in, None))
    partners = {**stand_ins, **seated(problem, others or {}, game.names)}

    from sonder.reports.training.episodes import film_play
    from sonder_policies.collection.collector import Collector
    from sonder_policies.collection.evaluation import actors_of

    actors: dict[int, Actor] = {}
    if run:
        run.require_trust(*problem.code)
        actors = run.learner(run.settings_for(None)).actors(1)
    actors |= actors_of(partners, problem, 1)
    collector = Collector(problem, np.array([numbers.seed], np.uint64), actors)
    export(path, film_play(collector, numbers.rounds, numbers.pixels).gif)
    return path
