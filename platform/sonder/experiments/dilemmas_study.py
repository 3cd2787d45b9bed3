"""The study of social dilemmas: its runs and its summary."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from sonder.experiments.study import Study
from sonder.training.crossplay import play_across
from sonder.training.partners import seated
from sonder.training.resolver import prepare
from sonder.training.stored import StoredRun
from sonder.training.summary import outcome_estimates

HIDDEN, PAIRS = "tastes", "coins"
COMPARED = ("selfish", "shared", "perspective")
LIKE_ME = "like-me"
ROWS = {
    "coins": (*COMPARED, "reciprocal", "svo", "inequity-aversion"),
    "harvest": COMPARED,
    "clean-up": COMPARED,
    HIDDEN: (*COMPARED, LIKE_ME),
}
# It measures nothing, and so takes the others to want what it wants.
SETTINGS = {LIKE_ME: {"method": "perspective", "seat_rounds": 0}}
TEAMS = ("cooperator", "defector")
CROSSED = ("selfish", "perspective", "reciprocal")
PARTNERS = ("defector", "cooperator", "harsh-reciprocator", "generous-reciprocator", "turncoat")
# The team returns of SocialJax's SVO method, second-hand, from before a fix to its collisions.
PUBLISHED = {"coins": 162, "clean-up": 1410}


def run_name(game: str, row: str) -> str:
    return f"{game}-{row}"


class DilemmasStudy(Study):
    trial_command = "train"

    study: Literal["dilemmas"]
    # No default was tuned on these seeds.
    seed: int = Field(1000, strict=True)
    seeds: int = Field(5, strict=True)
    rounds: int | None = Field(None, strict=True)
    """In place of each game's own."""
    runs: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """A study goes on as it began, though the defaults may have changed."""

    def planned(self) -> Self:
        return self.model_copy(update={"runs": self.configs()})

    def configs(self) -> dict[str, dict[str, Any]]:
        shared = self.model_dump(include={"seed", "seeds", "rounds"}, exclude_none=True)
        return self.runs or {
            run_name(game, row): prepare(game, **shared | SETTINGS.get(row, {"method": row}))
            for game, rows in ROWS.items()
            for row in rows
        }

    def summarize(self, paths: Mapping[str, Path]) -> dict[str, Any]:
        runs = {
            game: {row: StoredRun(paths[run_name(game, row)]) for row in rows}
            for game, rows in ROWS.items()
        }
        games = {
            game: {row: run.summary["metrics"] for row, run in rows.items()}
            | {script: _scripted(rows["selfish"], script) for script in TEAMS}
            for game, rows in runs.items()
        }
        crossed = {row: runs[PAIRS][row] for row in CROSSED}
        across = play_across(crossed, PARTNERS, crossed["selfish"].settings.episodes)
        return self.model_dump(exclude={"runs"}) | {
            "games": games,
            "rounds": {game: rows["selfish"].settings.total_rounds for game, rows in runs.items()},
            "crossplay": vars(across),
            "published": PUBLISHED,
        }


def _scripted(run: StoredRun, script: str) -> dict[str, Any]:
    """The script in every seat, on the episodes that the run was evaluated on."""
    from sonder_policies.collection.evaluation import evaluate_beside

    problem, settings = run.problem, run.settings
    team = seated(problem, {"*": script}, problem.task.agents)
    outcomes, _ = evaluate_beside(run.learner(settings), problem, settings.episodes, team)
    return outcome_estimates(problem.task, outcomes)
