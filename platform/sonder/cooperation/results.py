"""What a run leaves in its folder: the summary, curves and tables, and TensorBoard events."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from sonder.cooperation.config import CooperationConfig
from sonder.runs.estimates import Estimate, estimate
from sonder_cluster.tabular.gym_runs import FINISHED, RETURN, STEPS, Outcome
from sonder_cluster.tabular.script import ALONE, SHARED
from sonder_cluster.tabular.tally import Tally
from sonder_cluster.tensorboard import EventWriter, events_folder
from sonder_envs.errors import InputError
from sonder_envs.writing import write_atomically

ARRAYS = "results.safetensors"
AGENTS_LOGGED = 8
# TensorBoard drops points from a longer curve, and might drop those that mark a gap.
POINTS_LOGGED = 1000
RESULTS_LOGGED = ("test_steps", "test_return", "excess_steps", "finished")
DOUBTS = ("moves", "task")

Arrays = dict[str, np.ndarray]


def arm_metrics(tally: Tally, arm: int) -> dict[str, Estimate]:
    steps = tally.scored_steps[arm] / tally.scored_per_seed
    arrived = tally.scored_arrivals[arm] / tally.scored_per_seed
    return {
        "test_steps": estimate(steps, "test_steps"),
        "excess_steps": estimate(steps - tally.optimal_steps, "excess_steps"),
        "finished": estimate(arrived, "finished", tally.scored_per_seed),
    }


def store_tally(folder: Path, config: CooperationConfig, tally: Tally) -> dict[str, Any]:
    """Writes mean curves, each seed's means and the first's tables. Returns the summary."""
    saved = (tally.scored_steps[ALONE] - tally.scored_steps[SHARED]) / tally.scored_per_seed
    metrics = {
        **arm_metrics(tally, SHARED),
        "optimal_steps": estimate(tally.optimal_steps, "optimal_steps"),
        **{f"alone_{name}": value for name, value in arm_metrics(tally, ALONE).items()},
        "steps_saved": estimate(saved),
    }
    *_, starts, tested = tally.test_steps.shape
    later_trials = len(config.scenario.sound_agents()) * starts * (tested - tally.scored_trials)
    arrays = {
        "training_steps": _while_training(config, tally.training_steps),
        "test_steps": tally.test_steps / config.seeds,
        "optimal_steps": tally.first_optimum.mean(axis=0),
        "home_steps": tally.home_steps / tally.scored_trials,
        **({"later_steps": tally.later_steps / later_trials} if later_trials else {}),
    }
    return _store(folder, config, tally, arrays, metrics, tally.moves)


def store_gym_outcome(folder: Path, config: CooperationConfig, outcome: Outcome) -> dict[str, Any]:
    """As `store_tally`. Such an environment has returns, and no known optimum."""
    scores, metrics = np.array(outcome.scores), {}
    for arm, prefix in ((SHARED, ""), (ALONE, "alone_")):
        for column, name in (
            (RETURN, "test_return"),
            (STEPS, "test_steps"),
            (FINISHED, "finished"),
        ):
            metrics[prefix + name] = estimate(scores[:, arm, column], name, config.scored_per_seed)
    metrics["return_gained"] = estimate(scores[:, SHARED, RETURN] - scores[:, ALONE, RETURN])
    arrays = {}
    for column, name in ((RETURN, "return"), (STEPS, "steps")):
        training, test = np.split(outcome.curves[..., column], [-config.scenario.clock().start], -1)
        arrays[f"training_{name}"] = _while_training(config, training)
        arrays[f"test_{name}"] = test[:, :, None] / config.seeds
    return _store(folder, config, outcome, arrays, metrics, int(outcome.curves[..., STEPS].sum()))


def _while_training(config: CooperationConfig, totals: np.ndarray) -> np.ndarray:
    """Means over seeds, and NaN where an agent was idle."""
    means, trials = totals / config.seeds, np.arange(-totals.shape[-1], 0)
    for agent, (own, *_) in enumerate(config.scenario.trainees()):
        means[:, agent, (trials < own.start) | (trials >= own.stop)] = np.nan
    return means


def _store(
    folder: Path,
    config: CooperationConfig,
    found: Tally | Outcome,
    arrays: Arrays,
    metrics: dict[str, Estimate],
    updates: int,
) -> dict[str, Any]:
    write_atomically(folder / ARRAYS, save(arrays | found.first_seed))
    _write_events(folder, config, arrays, metrics)
    differing = {"seeds": found.differing_seeds, "agents": found.differing_agents}
    return {
        "scenario": config.name,
        "sharing": config.scenario.sharing.rule,
        "seeds": list(config.seed_range),
        "metrics": metrics,
        "updates": updates,
        "tables_sha256": found.digests,
        **({"tasks_differ": differing} if found.differing_seeds else {}),
        **({"doubted": dict(zip(DOUBTS, found.doubted, strict=True))} if found.doubted else {}),
    }


def read_arrays(folder: Path) -> Arrays:
    try:
        return load((folder / ARRAYS).read_bytes())
    except (OSError, SafetensorError) as error:
        raise InputError(f"{folder / ARRAYS} is missing or damaged: {error}") from None


def mean_of_active(steps: np.ndarray) -> np.ndarray:
    """The mean over the first axis of the entries that are not NaN; NaN where there are none."""
    active = np.isfinite(steps).sum(axis=0)
    return np.where(active > 0, np.nansum(steps, axis=0) / np.maximum(active, 1), np.nan)


def _write_events(
    folder: Path, config: CooperationConfig, arrays: Arrays, metrics: dict[str, Estimate]
) -> None:
    """One TensorBoard run for each arm, so that they overlay. Step 0 is the first trial."""
    trials, sound = len(config.scenario.clock()), config.scenario.sound_agents()
    rule, logged = config.scenario.sharing.rule, range(0, trials, 1 + trials // POINTS_LOGGED)
    for arm, name, prefix in ((ALONE, "alone", "alone_"), (SHARED, rule, "")):
        curves: Arrays = {}
        for kind in (kind for kind in ("steps", "return") if f"test_{kind}" in arrays):
            test = arrays[f"test_{kind}"][arm].mean(axis=1)
            whole = np.hstack([arrays[f"training_{kind}"][arm], test])
            curves |= {f"{kind}/agent_{n}": own for n, own in enumerate(whole[:AGENTS_LOGGED])}
            curves[f"{kind}/mean"] = mean_of_active(whole[sound])
        with EventWriter(events_folder(folder, name)) as events:
            events.text(0, "scenario", config.model_dump_json(indent=2, exclude=_LARGE))
            active: set[str] = set()
            for trial in logged:
                now = {tag: curve[trial] for tag, curve in curves.items()}
                was_active, active = active, {tag for tag, n in now.items() if np.isfinite(n)}
                # One NaN breaks the line where an agent falls idle.
                events.scalars(trial, {t: n for t, n in now.items() if t in active | was_active})
            names = (n for n in RESULTS_LOGGED if n in metrics)
            events.scalars(trials, {f"result/{n}": metrics[prefix + n]["mean"] for n in names})


_LARGE: Any = {"scenario": {"maze": {"map"}}}
