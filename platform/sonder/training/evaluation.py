"""`sonder.evaluate`."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sonder.display import Displayed, Part
from sonder.runs.estimates import Estimate
from sonder.runs.folder import PathLike
from sonder.training.config import check_memory
from sonder.training.partners import new_partners
from sonder.training.result import metrics_frame, metrics_table
from sonder.training.stored import StoredRun
from sonder.training.summary import outcome_estimates
from sonder_cluster.calls import call_at
from sonder_envs.adapters.copies import spreading
from sonder_envs.errors import InputError
from sonder_envs.games.seating import THE_REST
from sonder_envs.inputs import validate, whole_arguments
from sonder_envs.plugins import untagged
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
    partners: dict[str, str] = field(default_factory=dict)
    """By agent, the policies that stood in for the run's own."""
    considerate: dict[str, float] = field(default_factory=dict)
    """For each `reciprocal` agent, the share of its turns in which it was considerate."""

    def parts(self) -> Iterator[Part]:
        yield metrics_table([self])
        for agent, policy in self.partners.items():
            yield f"{agent!r} was played by {policy}."
        for agent, share in self.considerate.items():
            yield f"{agent!r} says: {account_of(share)}"

    def frame(self) -> "pandas.DataFrame":
        return metrics_frame([self])


def account_of(considerate: float) -> str:
    """A `reciprocal` agent's, from the share of its turns in which it was considerate."""
    if considerate >= 0.5:
        return (
            f"In {considerate:.0%} of my turns my partner seemed to care about me, and I was "
            "considerate."
        )
    return (
        f"In {1 - considerate:.0%} of my turns my partner seemed to care only for itself, and I "
        "answered in kind."
    )


def settings_to_play(
    run: StoredRun, chosen: TrainingSettings, episodes: int, replaced: Collection[str] = ()
) -> TrainingSettings:
    """Refuses what is too large, or needs code that is not trusted. The agents that are
    `replaced` need none."""
    settings = validate(TrainingSettings, chosen.model_dump() | {"episodes": episodes}, "")
    check_memory(run.problem, settings, on_ray=False)
    run.require_trust(*run.problem.code_without(replaced))
    return settings


@whole_arguments
def evaluate(
    path: PathLike,
    episodes: int = 1000,
    *,
    others: Mapping[str, Any] | None = None,
    seed: int | None = None,
    all_seeds: bool = False,
    trust: Collection[str] = (),
    game: Any = None,
    address: str | None = None,
) -> Evaluation:
    """Plays episodes with one seed of a finished run, by default the first, or with all.

    `others` gives agents new policies, as in `train`; "*" stands for all but the first learner.
    `game` gives a run again the function that it was made with.
    """
    run = StoredRun(path, trust).given(game, None)
    if all_seeds and seed is not None:
        raise InputError("give a seed or all seeds, not both")
    chosen = run.settings if all_seeds else run.settings_for(seed)
    agents, others = run.problem.task.agents, others or {}
    replaced = agents if THE_REST in others else [*map(str, others)]
    settings = settings_to_play(run, chosen, episodes, replaced)
    partners, learner = new_partners(run.problem, others), run.learner(settings)
    from sonder_policies.collection.evaluation import evaluate_beside
    from sonder_policies.threads import use_threads

    use_threads(settings.seeds)
    rounds = run.summary["metrics"].get("rounds", {}).get("mean", 1)
    with spreading(round(rounds * episodes * settings.seeds)):
        arguments = learner, run.problem, episodes, partners
        outcomes, shares = call_at(address, evaluate_beside, *arguments)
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
        partners={agents[seat]: untagged(policy) for seat, (policy, _) in partners.items()},
        considerate={agents[seat]: float(share) for seat, share in shares.items()},
    )
