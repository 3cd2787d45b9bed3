"""`sonder.play`."""

import itertools
import os
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from sonder.runs.folder import PathLike
from sonder_envs.errors import InputError, unknown
from sonder_envs.games.game import Game, load_game
from sonder_envs.games.seating import reseated
from sonder_envs.inputs import Settings, validate, whole_arguments
from sonder_envs.plugins import name_of
from sonder_envs.writing import write_atomically

if TYPE_CHECKING:
    from sonder.human_play.table import Table

# Spreadsheets show a number of this size in full.
RANDOM_SEEDS = 10**8


class _Numbers(Settings):
    seed: int | None = Field(ge=0, lt=2**63, strict=True)
    episodes: int | None = Field(ge=1, strict=True)


@dataclass(frozen=True)
class PlayResult:
    agent: str
    seeds: list[int]
    returns: list[float]
    """The person's, in each episode that they moved in."""
    recording: Path | None


@whole_arguments
def play(
    game: Game | PathLike,
    *,
    agent: str | None = None,
    beside: PathLike | None = None,
    others: Mapping[str, Any] | None = None,
    record: PathLike | None = None,
    seed: int | None = None,
    episodes: int | None = None,
) -> PlayResult:
    """Opens a window in which a person plays `agent`, until they quit or `episodes` are over.

    By default they are the first learner or, beside a trained run, the first of the other agents.
    `others` gives agents other policies than the file does.
    """
    game = reseated(load_game(game), None, {n: name_of(p) for n, p in (others or {}).items()})
    validate(_Numbers, {"seed": seed, "episodes": episodes}, "")
    if agent is None:
        rest = [name for seat, name in enumerate(game.names) if seat != game.learner]
        agent = game.names[game.learner] if beside is None else rest[0]
    if agent not in game.names:
        raise unknown("agent", agent, game.names)
    path = None if record is None else _new_file(Path(record).expanduser())
    if beside is not None:
        from sonder.training.stored import StoredRun

        beside = StoredRun(beside).path
    from sonder.human_play.table import Table

    table = Table(game, game.names.index(agent), beside)
    first = secrets.randbelow(RANDOM_SEEDS) if seed is None else seed
    _sit_at(table, itertools.islice(itertools.count(first), episodes), path)
    seeds = [episode.seed for episode in table.episodes]
    return PlayResult(agent, seeds, table.returns, path if seeds else None)


def _new_file(path: Path) -> Path:
    if path.suffix.lower() not in (".csv", ".npz"):
        raise InputError(f"{path}: a recording's name ends in .csv or .npz")
    if os.path.lexists(path):
        raise InputError(f"{path} exists already; choose another name")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"{path}: {path.parent} is not a folder that you can write to")
    return path


def _sit_at(table: "Table", seeds: Iterable[int], path: Path | None) -> None:
    from sonder.human_play.window import NEXT, QUIT, Window

    with Window(table) as window:
        for seed in seeds:
            table.start(seed)
            window.show()
            while (key := window.next_key()) != NEXT or table.match.is_running:
                if key == QUIT:
                    return
                if key != NEXT and table.move(key):
                    _save(table, path)
                    window.show()


def _save(table: "Table", path: Path | None) -> None:
    """After every move, so that nothing is lost however the program ends."""
    from sonder_envs.games.recording_files import recording_bytes

    if path is not None:
        write_atomically(path, recording_bytes(table.game, table.episodes, path))
