"""Deciding claims from a study's cases, with intervals over seeds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sonder.cooperation.catalogue import SCENARIOS
from sonder.experiments.cooperation_study.claims import (
    CLAIMS,
    DISCOUNTED,
    EXPERTS,
    Case,
    Claim,
    Comparison,
)
from sonder.runs.estimates import Estimate, ratio_of_means

MARGIN = 1.1
"""Steps within this factor of each other count as the same."""

EXPERT_RULES = (EXPERTS, "most-expert", DISCOUNTED)
HELD, FAILED, UNDECIDED = "held", "did not hold", "undecided"
RATIOS_THAT_HOLD = {
    "fewer": (0, 1),
    "more": (1, np.inf),
    "as many": (1 / MARGIN, MARGIN),
    "no more": (0, MARGIN),
    "no fewer": (1 / MARGIN, np.inf),
}
PARTS = {"test": "", "later": " (the ten later trials)", "home": " (from their own starts)"}

Cases = Mapping[str, Mapping[str, Any]]


def decide(ratio: Estimate, relation: str) -> str:
    """Held if the whole interval agrees with the claim, and not held if none of it does."""
    least, most = RATIOS_THAT_HOLD[relation]
    if ratio["low"] is None or ratio["high"] is None:
        return UNDECIDED
    if least < ratio["low"] and ratio["high"] < most:
        return HELD
    return FAILED if ratio["high"] <= least or ratio["low"] >= most else UNDECIDED


def judge_claims(cases: Cases) -> list[dict[str, Any]]:
    return [_judge(claim, cases) for claim in CLAIMS]


def excess_ratios(cases: Cases) -> dict[str, dict[str, Estimate]]:
    """For each scenario, the excess steps of one rule as a share of another's."""

    def excess(scenario: str, rule: str) -> np.ndarray:
        return np.array(cases[f"{scenario}, {rule}"]["excess_steps"]["per_seed"])

    def least_excess(scenario: str, rules: Sequence[str]) -> np.ndarray:
        return min((excess(scenario, rule) for rule in rules), key=np.mean)

    pairs = {
        "learn-from-experts / none": (EXPERTS, ["none"]),
        "discounted-experts / learn-from-experts": (DISCOUNTED, [EXPERTS]),
        "pooled / best expert rule": ("pooled", EXPERT_RULES),
        "pooled, no action gap / best expert rule": ("pooled, no action gap", EXPERT_RULES),
        "replan / best expert rule": ("replan", EXPERT_RULES),
    }
    return {
        scenario: {
            name: ratio_of_means(excess(scenario, rule), least_excess(scenario, others))
            for name, (rule, others) in pairs.items()
        }
        for scenario in SCENARIOS
    }


def _judge(claim: Claim, cases: Cases) -> dict[str, Any]:
    evidence = [_compare(comparison, cases) for comparison in claim.comparisons]
    verdicts = {each["verdict"] for each in evidence}
    verdict = next(worst for worst in (FAILED, UNDECIDED, HELD) if worst in verdicts)
    return {"claim": claim.text, "cited": claim.cited, "verdict": verdict, "evidence": evidence}


def _compare(comparison: Comparison, cases: Cases) -> dict[str, Any]:
    case, relation, other, part = comparison

    def over_optimum(which: Case) -> np.ndarray:
        measured = cases[which.name]
        return np.array(measured["parts"][part]) / measured["optimal_steps"]["mean"]

    ratio = ratio_of_means(over_optimum(case), over_optimum(other))
    note = PARTS.get(part, f" (agent {part} alone)")
    return {
        "comparison": f"[{case.name}] over [{other.name}]{note}",
        "expected": relation,
        "ratio": ratio,
        "verdict": decide(ratio, relation),
    }
