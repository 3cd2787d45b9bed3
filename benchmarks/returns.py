"""What the pair truly earns under `perspective`, beside `selfish` and a learner paid the true sum.

    python benchmarks/returns.py assistive-1 assistive-2 adversarial-1 adversarial-2 meadow
    PYTHONPATH=examples python benchmarks/returns.py foraging:environment \\
        --options '{"learner": "player_0", "others": {"player_1": "foraging:nearest_food"}}'

`--options` are those of `sonder.train`. It trains without Ray, which gives the same weights.
"""

import argparse
import json
import time

from sonder.runs.estimates import RATES, Sample, format_estimate
from sonder.training.resolver import resolve
from sonder.training.summary import outcome_estimates
from sonder_policies.collection.evaluation import evaluate
from sonder_policies.threads import use_threads
from sonder_policies.training import train

LEARNERS = {
    "selfish": {"method": "selfish"},
    "true-sum": {"method": "oracle", "weighting": "equal"},
    "analogy": {"method": "analogy"},
    "perspective": {"method": "perspective"},
}


def row(game, options):
    config = resolve(game, options)
    problem, settings, start = config.problem, config.settings, time.process_time()
    learner = train(problem, settings).learner
    seconds = (time.process_time() - start) / settings.seeds
    outcomes, names = evaluate(learner, problem, settings.episodes), problem.task.outcomes
    returns = [name for name in names if name.startswith("return/")]
    sums = outcomes[..., [names.index(name) for name in returns]].sum(-1)
    total = Sample("sum", sums.mean(1).tolist(), settings.episodes, sums.var(1, ddof=1).tolist())
    cells = [
        f"{name} {format_estimate(each, 3 if name in RATES else 2)}"
        for name, each in outcome_estimates(problem.task, outcomes).items()
        if name in (*RATES, *returns)
    ]
    return [*cells, f"sum {format_estimate(total.estimate())}", f"{seconds:.0f} s of CPU a seed"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="+")
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    parser.add_argument("--options", type=json.loads, default={})
    given = parser.parse_args()
    use_threads(1)
    for game in given.games:
        for name in given.learners:
            cells = row(game, {"seed": 1000, "seeds": 5} | given.options | LEARNERS[name])
            print(f"| {game} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
