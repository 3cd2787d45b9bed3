"""Scenarios with a goal for each agent, with faulty peers, and in Gymnasium environments."""

import gymnasium
import numpy as np
import pytest

import sonder
from sonder.cooperation.config import memory_needed, prepare, resolve_config
from sonder.cooperation.results import read_arrays
from sonder.cooperation.simulator import simulate_in
from sonder.runs.config import RunOptions
from sonder.runs.folder import new_run, reopened_run
from sonder_cluster.checkpoints import SECONDS_VARIABLE
from sonder_cluster.tabular.actors import in_tasks
from sonder_cluster.tabular.gym_runs import run_seed
from sonder_cluster.tabular.script import ALONE, SHARED
from sonder_cluster.tabular.simulation import Simulation
from sonder_cluster.tabular.team import Team
from sonder_envs.discrete import Numbering
from sonder_envs.errors import InputError

LAKE = {"environment.arguments.is_slippery": False, "trials.training": 30, "trials.test": 4}
OWN_ENV = """
import gymnasium

def lake(goal=0):
    rows = ["GFF", "FSF", "FFF"] if goal == 0 else ["FFF", "FSF", "FFG"]
    return gymnasium.make("FrozenLake-v1", desc=rows, is_slippery=False, max_episode_steps=8)

def nothing():
    return None
"""


def run(place, rule, seeds=6, **settings):
    scenario = resolve_config(place, settings, sharing=rule).scenario
    return Simulation(scenario, range(seeds), Team(scenario)).run()


def excess(tally, arm=SHARED):
    return (tally.scored_steps[arm] / tally.scored_per_seed - tally.optimal_steps).mean()


@pytest.mark.parametrize("name", ["segmented", "doors", "contrived"])
def test_on_one_task_trusted_does_as_well_as_pooled(name):
    tally = run(name, "trusted")
    assert excess(tally) < excess(run(name, "pooled")) + 1
    assert tally.differing_seeds == 0


def test_each_problem_of_a_scen_file_can_keep_its_own_goal(tmp_path):
    (tmp_path / "row.map").write_text("type octile\nheight 1\nwidth 9\nmap\n.........\n")
    problems = [f"0 row.map 9 1 {x} 0 {goal} 0 1" for x, goal in ((2, 8), (6, 1), (4, 8))]
    (tmp_path / "row.scen").write_text("\n".join(["version 1", *problems]))
    settings = {"maze.problem_goals": "own", "maze.slip": 0}
    tally = run(tmp_path / "row.scen", None, **settings)
    assert (tally.test_steps[SHARED, :, :, 0] / 6).tolist() == [[6, 2, 4], [1, 5, 3], [6, 2, 4]]
    assert excess(tally) == pytest.approx(0)
    assert tally.first_seed["trust_task"].tolist() == [0, 1, 0]
    assert run(tmp_path / "row.scen", "average", **settings).differing_seeds == 6


def test_obstacles_leave_a_way_to_every_agents_goal():
    settings = {"maze.problem_goals": "own", "maze.obstacles_per_trial": 50, "trials.training": 5}
    assert np.isfinite(run("segmented", "none", 2, **settings).optimal_steps).all()


@pytest.mark.parametrize("fault", ["controls", "sensor", "reports"])
def test_faulty_peers_mislead_pooled_and_not_trusted(fault):
    team = [{"count": 3}, {"count": 2, "fault": fault}]
    without, tally = run("equal", "trusted", agents=3), run("equal", "trusted", agents=team)
    assert excess(tally, ALONE) == excess(without, ALONE)
    assert excess(tally) == pytest.approx(excess(without), abs=0.1)
    assert excess(run("equal", "pooled", agents=team)) > excess(without) + 3
    if fault != "reports":
        assert tally.test_steps[SHARED, 3:].mean() < 1.1 * tally.test_steps[SHARED, :3].mean()


def test_the_report_shows_who_trusted_whom_and_where(tmp_path):
    team = [{"count": 3}, {"fault": "controls", "fault_zone": {"columns": [0, 5]}}]
    settings = {"agents": team, "trials.training": 30}
    result = sonder.cooperate("equal", seeds=1, settings=settings, out=tmp_path, actors=0)
    page = result.report.read_text(encoding="utf-8")
    assert "Where agents 0-2 trusted agent 3" in page
    assert [f"Agent {n} after the share" in page for n in range(4)] == [True, True, False, True]
    weight = read_arrays(result.path)["trust_zones"][1]
    columns = resolve_config("equal").scenario.maze.layout().cells[:, 1]
    assert np.nanmean(weight[columns <= 5]) < 0.05 < 0.8 < np.nanmean(weight[columns >= 10])


def test_the_memory_check_covers_the_counts_that_trusted_keeps():
    trusted, pooled = (resolve_config("equal", sharing=rule) for rule in ("trusted", "pooled"))
    states = trusted.scenario.maze.layout().states
    assert memory_needed(trusted) - memory_needed(pooled) == pytest.approx(3 * states * 560, 0.01)


def test_a_config_without_the_new_keys_is_stored_as_it_was():
    """A sweep finds its finished trials by a hash of their configs."""
    agent = prepare("unequal")["scenario"]["agents"][0]
    assert agent == {"count": 1, "start": None, "trials": 100, "until": 0}


@pytest.mark.parametrize(
    ("place", "settings", "message"),
    [
        ("equal", {"agents.0.goal": 1}, "goals are numbered 0 to 0"),
        ("equal", {"agents": [{"fault": "sensor"}]}, "every agent has a fault"),
        ("equal", {"agents.0.fault": "sensors"}, "did you mean 'sensor'"),
        ("equal", {"agents.0.fault_zone.rows": [0, 3]}, "needs a fault"),
        ("equal", {"maze.goals": [[1, 2], [1, 3]], "maze.problem_goals": "own"}, "a goal for each"),
        ("equal", {"maze": {"map": "GS#G"}, "agents.0.goal": 1}, "column 3 cannot be reached"),
        ("CartPole-v1", {}, "observations are Box"),
        ("FrozenLak-v1", {}, "FrozenLake"),
        ("FrozenLake-v1", {"maze.slip": 0}, "either a maze or an environment"),
        ("FrozenLake-v1", {"environment.arguments.slippery": 1}, "slippery"),
        ("FrozenLake-v1", {"agents": [{}, {"arguments": {"map_name": "8x8"}}]}, "same numbers"),
        ("own_lakes:nothing", {}, "returned a NoneType"),
    ],
)
def test_a_mistake_is_named(place, settings, message, own_lakes):
    with pytest.raises(InputError, match=message):
        resolve_config(place, settings)


@pytest.fixture
def own_lakes(tmp_path, monkeypatch):
    (tmp_path / "own_lakes.py").write_text(OWN_ENV)
    monkeypatch.syspath_prepend(tmp_path)


def test_a_function_gives_each_agent_its_own_task(own_lakes, tmp_path):
    settings = {"agents": [{}, {"arguments": {"goal": 1}}], "trials.training": 60}
    settings["environment.epsilon"] = 0.7
    out = tmp_path / "run"
    result = sonder.cooperate("own_lakes:lake", seeds=3, settings=settings, out=out, actors=0)
    assert (result.metrics["test_return"]["mean"], result.metrics["test_steps"]["mean"]) == (1, 2)
    assert "agents 0 and 1 plainly differ" in result.report.read_text(encoding="utf-8")
    (out / "summary.json").unlink()
    with pytest.raises(InputError, match="needs the code 'own_lakes:lake'"):
        sonder.resume(out)


def test_a_gymnasium_run_goes_on_to_the_same_end(tmp_path, monkeypatch):
    def simulate(name, on_progress=lambda done, total: None):
        with new_run(tmp_path / name, "") as folder:
            folder.write_config("cooperate", prepare("FrozenLake-v1", settings=LAKE, seeds=4))
            return simulate_in(folder, RunOptions(actors=0, on_progress=on_progress))

    def stop_halfway(done, total):
        if done == 2:
            raise KeyboardInterrupt

    monkeypatch.setenv(SECONDS_VARIABLE, "0")
    with pytest.raises(KeyboardInterrupt):
        simulate("stopped", stop_halfway)
    done = []
    with reopened_run(tmp_path / "stopped") as folder:
        options = RunOptions(actors=0, on_progress=lambda seeds, total: done.append(seeds))
        assert simulate_in(folder, options) == simulate("unbroken")
    assert done == [3, 4]


def test_ray_tasks_give_what_one_process_gives(local_ray):
    scenario = resolve_config("FrozenLake-v1", LAKE).scenario
    for seed, outcome in zip(range(3), in_tasks(scenario, range(3), 1), strict=True):
        np.testing.assert_equal(vars(outcome), vars(run_seed(scenario, seed)))


@pytest.mark.parametrize(
    "space",
    [
        gymnasium.spaces.Discrete(6, start=-2),
        gymnasium.spaces.MultiDiscrete([2, 3], start=[5, 0]),
        gymnasium.spaces.Tuple([gymnasium.spaces.Discrete(n, start=1) for n in (3, 2)]),
    ],
)
def test_every_value_of_a_space_has_one_number(space):
    numbering = Numbering(space, "observation")
    values = [numbering.value(number) for number in range(numbering.size)]
    assert all(map(space.contains, values))
    assert list(map(numbering.number, values)) == list(range(6))
    with pytest.raises(InputError, match="observation 9 is not in"):
        numbering.number(9)
