"""Which runs the study is made of, and its summary."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from sonder.cooperation.catalogue import SCENARIOS
from sonder.cooperation.config import MAX_SEED, CooperationConfig, resolve_config, saved_summary
from sonder.experiments.cooperation_study.claims import CLAIMS, RULES, VARIANTS, Case
from sonder.experiments.cooperation_study.verdicts import excess_ratios, judge_claims
from sonder.experiments.study import Study
from sonder.runs.folder import RunFolder
from sonder.runs.samples import estimates_of, samples_of
from sonder_cluster.tabular.script import SHARED

METRICS = ("test_steps", "excess_steps", "optimal_steps", "finished")


class CooperationStudy(Study):
    trial_command = "cooperate"

    study: Literal["cooperation"]
    seed: int = Field(0, ge=0, le=MAX_SEED)
    seeds: int = Field(400, ge=1, le=100_000)

    def configs(self) -> dict[str, dict[str, Any]]:
        return {case.name: self._config(case).model_dump(mode="json") for case in all_cases()}

    def summarize(self, paths: Mapping[str, Path]) -> dict[str, Any]:
        cases = {name: _measure(path) for name, path in paths.items()}
        return self.model_dump() | {
            "claims": judge_claims(cases),
            "excess_ratios": excess_ratios(cases),
            "cases": {name: {key: case[key] for key in METRICS} for name, case in cases.items()},
        }

    def with_fresh_estimates(self, summary: dict[str, Any]) -> dict[str, Any]:
        cases = {}
        for name, table in summary["cases"].items():
            scored = self._config(Case(*name.split(", "))).scored_per_seed
            cases[name] = estimates_of(samples_of(table, scored))
        return summary | {"cases": cases}

    def _config(self, case: Case) -> CooperationConfig:
        settings, seed, seeds = VARIANTS.get(case.variant), self.seed, self.seeds
        return resolve_config(case.scenario, settings, sharing=case.rule, seed=seed, seeds=seeds)


def all_cases() -> list[Case]:
    grid = [Case(scenario, rule) for scenario in SCENARIOS for rule in RULES]
    grid += [Case(scenario, "pooled", "no action gap") for scenario in SCENARIOS]
    compared = [
        c for claim in CLAIMS for each in claim.comparisons for c in (each.case, each.other)
    ]
    return list(dict.fromkeys(grid + compared))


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
