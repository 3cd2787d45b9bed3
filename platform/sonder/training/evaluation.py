"""`sonder.evaluate`."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sonder.display import Displayed, Part
from sonder.runs.estimates import Estimate
from sonder.runs.folder import PathLike
from sonder.training.config import check_memory
from sonder.training.result import metrics_frame, metrics_table
from sonder.training.stored import StoredRun
from sonder.training.summary import outcome_estimates
from sonder_cluster.calls import call_at
from sonder_envs.errors import InputError
from sonder_envs.inputs import validate, whole_arguments
from sonder_policies.rng import episode_keys
from sonder_policies.settings import TrainingSettings

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, repr=False)
class Evaluation(Displayed):
    path: Path
    game: str
    method: str
    seeds: list[int]
    episodes: int
    metrics: dict[str, Estimate]
    episode_seeds: dict[int, list[int]]
    """For each seed, the values for `env.reset(seed=...)` that give its episodes."""

    def parts(self) -> list[Part]:
        return [metrics_table([self])]

    def frame(self) -> "pandas.DataFrame":
        return metrics_frame([self])


@whole_arguments
def evaluate(
    path: PathLike,
    episodes: int = 1000,
    *,
    seed: int | None = None,
    all_seeds: bool = False,
    trust: Collection[str] = (),
    address: str | None = None,
) -> Evaluation:
    """Plays greedy episodes with one seed of a finished run, by default the first, or with all."""
    run = StoredRun(path, trust)
    if all_seeds and seed is not None:
        raise InputError("give a seed or all seeds, not both")
    chosen = run.settings if all_seeds else run.settings_for(seed)
    settings = validate(TrainingSettings, chosen.model_dump() | {"episodes": episodes}, "")
    check_memory(run.problem, settings, on_ray=False)
    run.require_trust(*run.problem.code)
    learner = run.learner(settings)
    from sonder_policies.collection import evaluation
    from sonder_policies.threads import use_threads

    use_threads(settings.seeds)
    outcomes = call_at(address, evaluation.evaluate, learner, run.problem, episodes)
    return Evaluation(
        path=run.path,
        game=run.problem.name,
        method=settings.method,
        seeds=settings.seed_list,
        episodes=episodes,
        metrics=outcome_estimates(run.problem.task, outcomes),
        episode_seeds={
            seed: episode_keys(seed, "evaluation", episodes).tolist() for seed in settings.seed_list
        },
    )
