"""The `trusted` sharing rule beside its rivals, on each of its targets. It starts no Ray.

python benchmarks/trust.py [PART ...] --maps FOLDER

FOLDER holds Moving AI .scen files with their maps. `goals` and `cost` use the largest, and
`faults` the two largest.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from sonder.cooperation.catalogue import SCENARIOS
from sonder.cooperation.config import resolve_config
from sonder.runs.estimates import estimate, format_estimate, ratio_of_means
from sonder.terminal import say, show_table
from sonder_cluster.tabular.gym_runs import RETURN, run_seed
from sonder_cluster.tabular.script import SHARED
from sonder_cluster.tabular.simulation import Simulation
from sonder_cluster.tabular.team import Team
from sonder_envs.errors import InputError
from sonder_envs.mazes.settings import built_in_mazes

FAULTS = ("controls", "sensor", "reports")
OWN_GOALS = {"maze.problem_goals": "own"}


def simulated(place, rule, settings, seeds):
    scenario = resolve_config(place, settings, sharing=rule).scenario
    return Simulation(scenario, seeds, Team(scenario), with_baseline=False).run()


def steps(*case):
    """Each seed's test steps, and its optimum."""
    tally = simulated(*case)
    return tally.scored_steps[SHARED] / tally.scored_per_seed, tally.optimal_steps


def excess(*case):
    return np.subtract(*steps(*case))


def compared(ours, theirs):
    shown = [format_estimate(estimate(each)) for each in (ours, theirs)]
    return [*shown, format_estimate(ratio_of_means(ours, theirs))]


def one_task(seeds, maps):
    """At most 1.25 times the excess of pooled, or within one step of it."""
    rows = []
    for place in [*SCENARIOS, *maps]:
        own = seeds(2000 if place in SCENARIOS else 32)
        ours, theirs = (excess(place, rule, {}, own) for rule in ("trusted", "pooled"))
        rows.append([Path(place).stem, str(len(own)), *compared(ours, theirs)])
    return ["Excess in", "Seeds", "trusted", "pooled", "Ratio"], rows


def lake(seeds, maps):
    """95% of the success of pooled without decay, on slippery FrozenLake."""
    settings = {"agents": 4, "trials.training": 200, "trials.test": 40, "trials.scored": 40}
    settings |= {"trials.learn_in_test": False, "learning.rate": 0.3, "environment.epsilon": 0.2}
    success = []
    for rule in ("trusted", "pooled"):
        scenario = resolve_config("FrozenLake-v1", settings | {"sharing.decay": 1}, sharing=rule)
        outcomes = [run_seed(scenario.scenario, seed) for seed in seeds(48)]
        success.append(np.array([each.scores[0][SHARED, RETURN] for each in outcomes]))
    return ["Success of trusted", "pooled, decay 1", "Ratio"], [compared(*success)]


def goals(seeds, maps):
    """At most half the excess of replan, with a goal each."""
    rows = []
    for settings in (
        {},
        {"trials.share_every": 20},
        {"trials.training": 400},
        {"trials.training": 400, "maze.max_steps": 5000},
    ):
        case = OWN_GOALS | settings | {"trials.test": 10}, seeds(16)
        ours, theirs = (excess(maps[-1], rule, *case) for rule in ("trusted", "replan"))
        label = ", ".join(f"{key}={value}" for key, value in settings.items())
        rows.append([label or "defaults", *compared(ours, theirs)])
    return [f"Excess on {Path(maps[-1]).stem}", "trusted", "replan", "Ratio"], rows


def faults(seeds, maps):
    """The sound agents' excess is at most 1.25 times what it is without the faulty ones."""
    rows = []
    for place, count in (("segmented", 40), ("obstacles-fast", 40), *((m, 16) for m in maps[-2:])):
        side = resolve_config(place).scenario.maze.layout().walls.shape[1]
        zones = ({}, {"fault_zone": {"columns": [side // 3, 2 * side // 3]}})
        for faulty in (1, 3):
            sound, row = [{"count": 8 - faulty}], []
            without = excess(place, "trusted", {"agents": sound}, seeds(count)).mean()
            for rule, zone in (("trusted", zones[0]), ("trusted", zones[1]), ("pooled", zones[1])):
                teams = [[*sound, {"count": faulty, "fault": kind, **zone}] for kind in FAULTS]
                means = [excess(place, rule, {"agents": t}, seeds(count)).mean() for t in teams]
                row.append(" / ".join(f"{mean / without:.2f}" for mean in means))
            rows.append([Path(place).stem, str(faulty), f"{without:.2f}", *row])
    say(f"Ratios to the excess without them, for {' / '.join(FAULTS)}")
    columns = ["trusted, everywhere", "trusted, in a third", "pooled, in a third"]
    return ["Where", "Faulty", "Without", *columns], rows


def random_mix(random):
    """A maze with random starts, goals, schedules, faults and changes.

    In half of them each start is near its agents' goal, so that they may never see the others'.
    """

    def pick(*choices):
        return choices[random.integers(len(choices))]

    hall = ["." * random.integers(8, 25)] * int(random.integers(3, 12))
    layout = pick({"map": "\n".join(hall)}, *({"file": name} for name in built_in_mazes()))
    layout |= {"doors": [], "starts": [[1, 1]], "goals": [[1, 2]]}
    maze = resolve_config("equal", {"maze": layout}).scenario.maze.layout()
    agents, is_near = int(random.integers(2, 9)), pick(False, True)
    floor = random.permutation(maze.cells[~maze.behind_doors(maze.doors)])
    goals, floor = np.split(floor, [pick(1, 2, agents)])
    starts = floor[: random.integers(1, 5)]
    if is_near:
        starts = [floor[abs(floor - goal).sum(axis=1) <= pick(1, 2, 4)][:1] for goal in goals]
        starts = np.concatenate(starts)
    team = [
        {
            "start": n % len(starts),
            "goal": n % len(goals),
            "trials": pick(5, 20, 50, 100, 100),
            "until": pick(0, 0, 0, -50),
        }
        for n in range(agents)
    ]
    for agent in team[agents - pick(0, 0, 0, 1, agents) :]:
        del agent["goal"]  # Any will do.
    for agent in team[: random.integers(min(3, agents // 2) + 1)]:
        first = int(random.integers(maze.walls.shape[1] - 6))
        zone = pick(None, {"columns": [first, first + 6]})
        agent |= {"fault": pick(*FAULTS), "fault_zone": zone}
    doors = [{"at": at, "shut": [pick(*maze.doors)]} for at in (-150, -75, -25) if maze.doors]
    layout |= pick({}, {"doors": doors}, {"obstacles_per_trial": pick(0.1, 0.5)})
    layout |= {"starts": starts.tolist(), "goals": goals.tolist(), "slip": pick(0, 0.1, 0.1, 0.3)}
    phases = {"test": 10, "share_every": pick(None, None, None, 20)}
    return {"maze": layout, "agents": team, "trials": phases}


def mixes(seeds, maps):
    """In no random mix is the paired interval of its steps above 1.1 times a rival's."""
    random, ratios = np.random.default_rng(seeds(1).start), {"replan": [], "none": []}
    while len(ratios["none"]) < 200:
        case = random_mix(random), seeds(16)
        try:
            ours, _ = steps("equal", "trusted", *case)
        except InputError:  # A shut door cuts a start off.
            continue
        for rival, own in ratios.items():
            own.append(ratio_of_means(ours, steps("equal", rival, *case)[0]))
    rows = []
    for rival, own in ratios.items():
        means, lows = (np.array([each[key] or 0 for each in own]) for key in ("mean", "low"))
        above = [str(np.count_nonzero(each > 1.1)) for each in (lows, means)]
        rows.append([rival, *above, f"{np.median(means):.2f}", f"{means.max():.2f}"])
    return ["Steps beside", "Intervals over 1.1", "Means over 1.1", "Median", "Worst"], rows


def spent(place, rule, settings, seeds):
    """CPU seconds once the kernels are loaded, and this process's peak memory."""
    simulated("equal", rule, {}, range(1))
    began = time.process_time()
    simulated(place, rule, settings, seeds)
    return time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def cost(seeds, maps):
    """At most twice the time and memory of pooled on one task, and of replan with a goal each."""
    cells = resolve_config(maps[-1], OWN_GOALS | {"maze.problems": 256}).scenario.maze.goals
    cases = [(name, 3, "pooled", {}, 400) for name in ("equal", "obstacles-fast")]
    for agents in (8, 64, 256):
        own = {"maze.goals": cells[:agents], "agents": [{"goal": n} for n in range(agents)]}
        runs = max(1, 128 // agents)
        cases += [(maps[-1], agents, "pooled", {"agents": agents}, runs)]
        cases += [(maps[-1], agents, "replan", own, runs)]
    rows = []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for place, agents, rival, settings, runs in cases:
            ours, theirs = (
                pool.submit(spent, place, rule, settings, seeds(runs)).result()
                for rule in ("trusted", rival)
            )
            ratios = [f"{ratio:.2f}" for ratio in np.divide(ours, theirs)]
            rows.append([Path(place).stem, str(agents), rival, f"{ours[0] / runs:.3f}", *ratios])
    return ["Where", "Agents", "Rival", "CPU s a seed", "Time ratio", "Memory ratio"], rows


PARTS = {part.__name__: part for part in (one_task, lake, goals, faults, mixes, cost)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--maps", type=Path, help="a folder of Moving AI .scen and .map files")
    parser.add_argument("--seed", type=int, default=200_000, help="the first seed")
    arguments = parser.parse_args()
    parts = arguments.parts or list(PARTS)
    found = sorted(map(str, arguments.maps.glob("*.scen"))) if arguments.maps else []
    found.sort(key=lambda place: resolve_config(place).scenario.maze.layout().states)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no part {min(unknown)!r}; choose from {', '.join(PARTS)}")
    if not found and (arguments.maps or {"goals", "cost"} & set(parts)):
        parser.error("give --maps a folder that holds .scen files")
    for name in parts:
        table = PARTS[name](lambda count: range(arguments.seed, arguments.seed + count), found)
        show_table(*table, f"{name}: {PARTS[name].__doc__}")
