"""The study's summary.json, from its finished runs."""

from collections.abc import Mapping, Sequence
from typing import Any

from sonder.training.stored import StoredRun
from sonder.training.summary import outcome_estimates
from sonder.experiments.emote_study.plan import METHODS_WITHOUT_MEMORY, Case, StudyConfig
from sonder.experiments.emote_study.published import TABLE_1, TABLE_2
from sonder.runs.estimates import Estimate, estimate
from sonder.runs.samples import VARIANCES, estimates_of, samples_of, with_fresh_intervals
from sonder_policies.data.evaluation import evaluate
from sonder_policies.imagination.cell_maps import HardCellMap, LearnedCellMap
from sonder_policies.threads import use_threads


def summarize(config: StudyConfig, runs: Mapping[Case, StoredRun]) -> dict[str, Any]:
    use_threads(1)
    measured = {}
    for case, run in runs.items():
        entry = case._asdict() | {key: run.summary[key] for key in ("metrics", "inferred_rewards")}
        entry[VARIANCES] = run.summary.get(VARIANCES, {})
        if case.game in TABLE_2 and (status := imagined_status(run)):
            entry["imagined_status"] = status
        if config.ablations and case.method in METHODS_WITHOUT_MEMORY and not case.variant:
            entry["metrics_without_memory"] = metrics_without_memory(run)
        measured[case.name] = entry
    summary = config.model_dump() | {
        "episodes": next(iter(runs.values())).settings.episodes,
        "runs": measured,
        "published": {"table_1": TABLE_1, "table_2": TABLE_2},
    }
    return with_fresh_estimates(summary)


def status_estimate(per_seed: Sequence[float | None], method: str) -> Estimate:
    """The search finds 0 or 1, so each of its seeds is one draw of a rate."""
    return estimate(per_seed, "imagined_status", episodes=int(method == "analogy"))


def with_fresh_estimates(summary: dict[str, Any]) -> dict[str, Any]:
    """Format 1's intervals may be impossible."""
    runs, episodes = {}, summary["episodes"]
    for name, run in summary["runs"].items():
        runs[name] = run = with_fresh_intervals(run, episodes)
        if status := run.get("imagined_status"):
            run["imagined_status"] = [status_estimate(s["per_seed"], run["method"]) for s in status]
        if (table := run.get("metrics_without_memory")) and VARIANCES not in run:
            run["metrics_without_memory"] = estimates_of(samples_of(table, episodes))
    return summary | {"runs": runs}


def imagined_status(run: StoredRun) -> list[Estimate]:
    """What the other's status 0 and 1 become, before any rounding; empty if nothing is imagined."""
    emote = run.model(run.settings).emote
    imagination = emote[0] if emote else None
    if isinstance(imagination, LearnedCellMap):
        flip = imagination.flip.sigmoid()
        return [status_estimate(each.tolist(), run.settings.method) for each in (flip, 1 - flip)]
    if isinstance(imagination, HardCellMap):
        return [status_estimate(each, run.settings.method) for each in imagination.status.T.tolist()]
    return []


def metrics_without_memory(run: StoredRun) -> dict[str, Estimate]:
    """The same weights on the same episodes, with no cost for returning to a cell."""
    settings = run.settings.model_copy(update={"memory": 0.0})
    outcomes = evaluate(run.learner(settings), run.problem, settings.episodes)
    return outcome_estimates(run.problem.task, outcomes)
