"""`sonder reproduce cooperation`: every scenario under every rule, and the report's claims."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from sonder.cooperation.catalogue import SCENARIOS
from sonder.experiments.cooperation_study.claims import CLAIMS, VARIANTS, Case
from sonder.cooperation.config import (
    MAX_SEED,
    CooperationConfig,
    prepare,
    saved_summary,
    settings_in,
)
from sonder.reports.exports import REPORT
from sonder.runs.folder import PathLike, RunFolder, new_run
from sonder.runs.samples import estimates_of, samples_of
from sonder.terminal import say
from sonder_cluster.addresses import check_place
from sonder_cluster.tabular.script import SHARED
from sonder_envs.inputs import Settings, validate
from sonder_policies.tabular.settings import RULES

DEFAULT_SEEDS = 400


class StudyConfig(Settings):
    study: Literal["cooperation"]
    seed: int = Field(ge=0, le=MAX_SEED)
    seeds: int = Field(ge=1, le=100_000)


@dataclass(frozen=True)
class StudyResult:
    path: Path
    summary: dict[str, Any] = field(repr=False)

    @property
    def report(self) -> Path:
        return self.path / REPORT

    def show(self) -> None:
        """Prints the study's main tables, and the path to open."""
        from sonder.reports.cooperation.study import show_study

        show_study(self.summary)
        say(f"Report: {self.report}")


def reproduce_cooperation(
    *,
    seed: int = 0,
    seeds: int | None = None,
    out: PathLike | None = None,
    address: str | None = None,
    cores: int | None = None,
    progress: bool = False,
) -> StudyResult:
    given = {
        "study": "cooperation",
        "seed": seed,
        "seeds": DEFAULT_SEEDS if seeds is None else seeds,
    }
    config = validate(StudyConfig, given, "")
    check_place(address, cores)
    with new_run(out, "reproduce-cooperation") as folder:
        folder.write_config("reproduce", config.model_dump())
        return run(folder, address=address, cores=cores, progress=progress)


def all_cases() -> list[Case]:
    grid = [Case(scenario, rule) for scenario in SCENARIOS for rule in RULES]
    grid += [Case(scenario, "pooled", "no action gap") for scenario in SCENARIOS]
    compared = [
        c for claim in CLAIMS for each in claim.comparisons for c in (each.case, each.other)
    ]
    return list(dict.fromkeys(grid + compared))


def run(
    folder: RunFolder,
    *,
    address: str | None = None,
    cores: int | None = None,
    progress: bool = False,
) -> StudyResult:
    """Runs the cases that the folder lacks. The caller holds the folder as its writer."""
    config = settings_in(folder, "reproduce", StudyConfig)
    if folder.finished:
        return StudyResult(folder.path, _with_fresh_figures(folder.summary(), config))
    from sonder.experiments.cooperation_study.verdicts import excess_ratios, judge_claims
    from sonder.reports.cooperation.study import METRICS, write_study_files
    from sonder.experiments.trials import Trial, run_study

    trials = {
        case.name: Trial(case.name, "cooperate", _prepare(case, config)) for case in all_cases()
    }
    run_study(folder, trials.values(), address=address, cores=cores, progress=progress)
    cases = {name: _measure(trial.path(folder)) for name, trial in trials.items()}
    summary = {
        **config.model_dump(),
        "claims": judge_claims(cases),
        "excess_ratios": excess_ratios(cases),
        "cases": {name: {key: case[key] for key in METRICS} for name, case in cases.items()},
    }
    write_study_files(folder.path, summary)
    folder.write_summary(summary)
    return StudyResult(folder.path, summary)


def _prepare(case: Case, config: StudyConfig) -> dict[str, Any]:
    settings = VARIANTS.get(case.variant)
    return prepare(
        case.scenario, sharing=case.rule, seed=config.seed, seeds=config.seeds, settings=settings
    )


def _with_fresh_figures(summary: dict[str, Any], config: StudyConfig) -> dict[str, Any]:
    """Format 1's intervals may be impossible."""
    cases = {}
    for name, table in summary["cases"].items():
        run = CooperationConfig.model_validate(_prepare(Case(*name.split(", ")), config))
        cases[name] = estimates_of(samples_of(table, run.scored_per_seed))
    return summary | {"cases": cases}


def _measure(path: Path) -> dict[str, Any]:
    """A finished case's metrics, and each seed's steps in the parts that claims compare."""
    from sonder.cooperation.results import read_arrays

    metrics, arrays = saved_summary(RunFolder(path))["metrics"], read_arrays(path)
    home = arrays["home_steps"][SHARED]
    parts = {
        "test": metrics["test_steps"]["per_seed"],
        "later": arrays["later_steps"][SHARED],
        "home": home.mean(axis=0),
        **{str(agent): steps for agent, steps in enumerate(home)},
    }
    return {**metrics, "parts": parts}
