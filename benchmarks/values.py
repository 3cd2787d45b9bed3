"""How well `sonder infer` recovers hidden rewards, beside each agent's rates of events.

    python benchmarks/values.py [--seed 1] [--agents 24] [--decisions 200 1000]

In each of three worlds there are `--agents` of each make: DQNs trained apart, planners and
heuristics. The last two see the whole map. Each slips 5% to 30% of the time. The method's constants
were chosen on `--seed 0`.
"""

import argparse
import inspect
import time

import numpy as np
from field import COUNTS, EVENTS, NEAR, Field, plan, rule_of_thumb

import sonder
from sonder_envs.opening import open_seat
from sonder_policies.actors.frozen import RandomActor
from sonder_policies.collection.collector import Collector
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings
from sonder_policies.threads import use_threads
from sonder_policies.training import train
from sonder_policies.values.decisions import WATCHED_WORLDS, choices_in
from sonder_policies.values.events import event_names, valued_transitions
from sonder_policies.values.measurement import SeatJudge

MAKES = {"DQNs": None, "planners": plan, "heuristics": rule_of_thumb}
SIZEABLE = 0.2
SEAT_ROUNDS = inspect.signature(sonder.infer).parameters["rounds"].default


class Slipping:
    memory = np.zeros(0)

    def __init__(self, choose, slip, random):
        self.choose, self.slip, self.random = choose, slip, random

    def act(self, turn):
        slips = self.random.random(len(turn.worlds)) < self.slip
        return np.where(slips, self.random.integers(5, size=len(slips)), self.choose(turn))


def opened(world, taste=(0,) * 5):
    arguments = {"env_arguments": {"world": world, "taste": list(taste)}}
    source, _ = open_seat(Field, "it", arguments)
    return Problem(name=source.name, recipe=source.recipe)


def play(problem, world, make, taste, decisions, random):
    """The rollouts of one agent."""
    discount, seed = random.uniform(0.7, 0.92), int(random.integers(2**31))
    if make == "DQNs":
        short = {"rounds": 50_000, "worlds": 16, "replays": 12.0, "hidden": 64, "seed": seed}
        settings = TrainingSettings(method="selfish", discount=discount, target_every=512, **short)
        choose = train(opened(world, taste.tolist()), settings).learner.actor(WATCHED_WORLDS).act
    else:

        def choose(turn):
            envs = [collector.env.matches[each].env for each in turn.worlds]
            q = [MAKES[make](env.map, *env.places.values(), taste, discount) for env in envs]
            return (np.array(q) + 1e-6 * random.random((len(q), 5))).argmax(-1)

    actor = Slipping(choose, random.uniform(0.05, 0.3), random)
    collector = Collector(problem, seed + np.arange(WATCHED_WORLDS), {0: actor})
    return [collector.play(25, moves=True) for _ in range(-(-decisions // 25 // WATCHED_WORLDS))]


def rates(rollouts):
    names = event_names(rollouts[0].task)
    amounts = [rows["amounts"][kept] for rows, kept in (valued_transitions(r, 0) for r in rollouts)]
    return np.vstack(amounts).mean(0)[[names.index(event) for event in EVENTS]]


def unit(vector):
    return vector / max(np.linalg.norm(vector), 1e-12)


def score(values, taste, by_rates):
    mean, low, high = np.array([values.rewards[event][:3] for event in EVENTS]).T
    mean, low, high = np.array([mean, low, high]) / [1, 1, 1, 1, NEAR]
    # The intervals are in units of the largest reward, and the truth is brought to those.
    truth = unit(taste) * (np.linalg.norm(mean) or 1 / np.abs(unit(taste)).max())
    sign, sizeable = (low > 0) * 1 - (high < 0), np.abs(unit(taste)) > SIZEABLE
    return {
        "cosine": unit(mean) @ unit(taste),
        "rates": unit(by_rates) @ unit(taste),
        "covered": (low <= truth) & (truth <= high),
        "signed": sign[sizeable] != 0,
        "wrong": (sign * taste <= 0)[sign != 0],
    }


def show(label, scores):
    cosines = [[each[key] for each in scores] for key in ("cosine", "rates")]
    shares = (np.concatenate([each[k] for each in scores]) for k in ("covered", "signed", "wrong"))
    cells = [f"{np.median(each):.2f}, {np.mean(each):.2f}" for each in cosines]
    cells += [f"{each.mean():.3f} of {len(each)}" for each in shares]
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--agents", type=int, default=24)
    parser.add_argument("--decisions", type=int, nargs="+", default=[200, 1000])
    options, found = parser.parse_args(), []
    use_threads(1)
    for index, world in enumerate(COUNTS):
        problem, random = opened(world), np.random.default_rng([options.seed, index])
        start = time.process_time()
        judge = SeatJudge(problem, 0, lambda worlds: {}, options.seed, SEAT_ROUNDS)
        list(judge.learning())
        seat_seconds, seconds = time.process_time() - start, 0.0
        by_chance = rates([Collector(problem, np.arange(64), {0: RandomActor()}).play(300, True)])
        for make in [*MAKES] * options.agents:
            taste = unit(random.standard_normal(len(EVENTS)))
            rollouts = play(problem, world, make, taste, max(options.decisions), random)
            for count in options.decisions:
                seen, start = rollouts[: -(-count // 25 // WATCHED_WORLDS)], time.process_time()
                values = judge.values(choices_in(seen, 0, count))
                seconds = time.process_time() - start
                by_rates = np.sqrt(rates(seen)) - np.sqrt(by_chance)
                found.append((count, world, make, score(values, taste, by_rates)))
        print(f"{world}: {seat_seconds:.0f} s of CPU for the seat, {seconds:.1f} s for an agent")
    print("| Agents | Cosine: median, mean | Event rates' | Covered | Given a sign | Wrong signs |")
    for count in options.decisions:
        for group in ("all", *MAKES, *COUNTS):
            chosen = [row[3] for row in found if row[0] == count and group in ("all", *row[1:3])]
            show(f"{count:,} decisions, {group}", chosen)


if __name__ == "__main__":
    main()
