from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test
from pettingzoo.utils import parallel_to_aec
from scipy.optimize import linprog

from sonder_envs import MazeEnv, MazeParallelEnv
from sonder_envs.errors import InputError
from sonder_envs.mazes.obstacles import NEVER
from sonder_envs.mazes.routes import NO_ROUTE, goal_distances
from sonder_envs.mazes.settings import MazeSettings, resolve_maze
from sonder_envs.mazes.world import World

UP, RIGHT, DOWN, LEFT = range(4)
SHUTTING = [{"at": 1, "shut": ["a"]}, {"at": 3, "shut": ["a", "b"]}]


def world(**settings):
    return World(resolve_maze(MazeSettings(**settings), Path(), "test"))


def env_of(folder, drawing, **settings):
    (folder / "maze.txt").write_text(drawing)
    return MazeEnv(folder / "maze.txt", **settings)


def test_rewards_and_endings(tmp_path):
    env = env_of(tmp_path, "S.G", slip=0, max_steps=3)
    env.reset(seed=0)
    assert [env.step(action)[:4] for action in (UP, RIGHT, RIGHT)] == [
        (0, -5, False, False),
        (1, -1, False, False),
        (2, 100, True, False),
    ]
    env.reset()
    assert [env.step(LEFT)[3] for _ in range(3)] == [False, False, True]
    with pytest.raises(InputError, match="an action is 0 to 3"):
        env.step(4)


def test_a_refused_step_moves_nobody_and_is_not_counted(tmp_path):
    (tmp_path / "maze.txt").write_text("S..G")
    env = MazeParallelEnv(tmp_path / "maze.txt", agents=2, slip=0, max_steps=3)
    with pytest.raises(InputError, match="call reset"):
        env.step({})
    env.reset(seed=0)
    for second, message in (({}, "none for 'agent_1'"), ({"agent_1": 4}, "an action is 0 to 3")):
        with pytest.raises(InputError, match=message):
            env.step({"agent_0": RIGHT, **second})
    seen, _, _, cut_short, _ = env.step(dict.fromkeys(env.agents, RIGHT))
    assert (list(seen.values()), any(cut_short.values())) == ([1, 1], False)


def test_a_slip_goes_to_either_side_equally(tmp_path):
    env = env_of(tmp_path, "...\n.S.\n..G", slip=0.2)
    env.reset(seed=0)
    arrivals = [(env.reset(), env.step(UP)[0])[1] for _ in range(4000)]
    shares = np.bincount(arrivals, minlength=9) / len(arrivals)
    assert shares == pytest.approx([0, 0.8, 0, 0.1, 0, 0.1, 0, 0, 0], abs=0.02)


def test_doors_keep_their_schedule(tmp_path):
    doors = [{"at": 1, "shut": ["a"]}, {"at": 2, "shut": []}]
    env = env_of(tmp_path, "SaG\n...", slip=0, doors=doors, render_mode="ansi")
    seen = [(env.reset(seed=seed), env.step(RIGHT), env.render())[2] for seed in (0, None, None)]
    assert seen == ["S@G\n...\n", "@XG\n...\n", "S@G\n...\n"]


def test_obstacles_arrive_at_their_rate_and_more_trials_only_add_to_them():
    slow = world(file="simple", obstacles_per_trial=0.2)
    short, long = (slow.obstacles(range(300), range(-50, stop)) for stop in (0, 50))
    counts = (short != NEVER).sum(axis=1)
    assert (counts.mean(), counts.var()) == pytest.approx((10, 10), rel=0.2)
    assert np.array_equal(short, np.where(long < 0, long, NEVER))


def test_obstacles_never_cut_the_route_under_any_setting_of_the_doors():
    crowded = world(file="doors", doors=SHUTTING, obstacles_per_trial=50)
    for obstacles in crowded.obstacles(range(10), range(10)):
        assert (obstacles != NEVER).mean() > 0.6
        blocked = crowded.blocked_from(obstacles, 9) <= 9
        distance = goal_distances(crowded.maze.neighbours, crowded.goals, blocked)
        assert distance[crowded.starts[0]] != NO_ROUTE


def test_the_optimum_of_a_corridor():
    corridor = world(map="S..G", slip=0.25)
    assert corridor.optimal_steps(corridor.obstacles([0], range(1)), range(1)) == pytest.approx(4)


def test_the_optimum_is_that_of_a_linear_program_in_each_trial():
    changing = world(file="doors", doors=SHUTTING, obstacles_per_trial=3, slip=0.3)
    obstacles = changing.obstacles([5], range(5))
    states, expected = changing.maze.states, []
    for trial in range(5):
        blocked = changing.blocked_from(obstacles, trial)[0] <= trial
        beside = changing.maze.neighbours
        target = np.eye(states)[np.where(blocked[beside], np.arange(states)[:, None], beside)]
        chance = 0.7 * target + 0.15 * (np.roll(target, 1, axis=1) + np.roll(target, -1, axis=1))
        constraints = (np.eye(states)[:, None] - chance).reshape(-1, states)
        bounds = [(0, 0 if goal else 1000) for goal in changing.rules.is_goal]
        best = linprog(-np.ones(states), constraints, np.ones(4 * states), bounds=bounds)
        expected.append(best.x[changing.starts[0]])
    assert len(set(np.round(expected, 3))) > 2
    assert changing.optimal_steps(obstacles, range(5))[0, 0] == pytest.approx(expected, rel=1e-6)


@pytest.mark.filterwarnings("error", "ignore:.*not having a spec")
@pytest.mark.parametrize("mode", ["ansi", "rgb_array"])
def test_gymnasium_accepts_the_environment(mode):
    check_env(MazeEnv("segmented", render_mode=mode, obstacles_per_trial=1))


# An observation is a state's number, and 0 is one of them.
@pytest.mark.filterwarnings("error", "ignore:Observation numpy array is all zeros")
def test_pettingzoo_accepts_the_environment():
    def make():
        return MazeParallelEnv("segmented", agents=4, obstacles_per_trial=1, max_steps=150)

    parallel_api_test(make(), num_cycles=200)
    parallel_seed_test(make, num_cycles=200)
    api_test(parallel_to_aec(make()), num_cycles=200)
