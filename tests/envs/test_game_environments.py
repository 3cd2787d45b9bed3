import copy
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test

import sonder_envs
from driving import play
from sonder_envs.errors import InputError
from sonder_envs.games.drawing import RGB, TILE, draw_view
from sonder_envs.games.game import Game, builtin_games, load_game
from sonder_envs.games.recordings import read_recording
from sonder_envs.games.symbols import EAST, PELLET, STAY, WEST
from sonder_envs.games.worlds import GameWorlds

ONE_LEARNER = [name for name in builtin_games() if not load_game(name).has_team]


@pytest.fixture(params=[*builtin_games(), "learner second"])
def game(request, learner_second):
    return learner_second if request.param == "learner second" else load_game(request.param)


@pytest.mark.filterwarnings("ignore:We recommend agents to be named")
@pytest.mark.filterwarnings("error")
def test_pettingzoos_own_tests_pass(game):
    api_test(sonder_envs.env(game), num_cycles=300)
    parallel_api_test(sonder_envs.parallel_env(game), num_cycles=300)
    seed_test(partial(sonder_envs.env, game))
    parallel_seed_test(partial(sonder_envs.parallel_env, game))


@pytest.mark.parametrize("game", [*ONE_LEARNER, "learner second"], indirect=True)
def test_a_plain_loop_plays_the_episodes_of_a_batch(game):
    worlds, env = GameWorlds(game, [11]), sonder_envs.env(game)
    steps, row = play(worlds, np.random.default_rng(0).integers(5, size=800)).steps, 0
    for seed in (11, None, None):
        env.reset(seed=seed)
        first = row
        for agent in env.agent_iter():
            seen, reward, terminated, truncated, _ = env.last()
            if agent == env.learner and row > first:
                assert reward == steps.reward[row - 1, 0]
                assert (terminated or truncated) == steps.ended[row - 1, 0]
                assert np.array_equal(seen["observation"], steps.next_observation[row - 1, 0])
            if terminated or truncated:
                env.step(None)
            elif agent == env.learner:
                assert np.array_equal(seen["observation"], steps.observation[row, 0])
                assert np.array_equal(seen["action_mask"], steps.legal[row, 0])
                env.step(steps.action[row, 0])
                row += 1
            else:
                env.step(env.scripted_action(agent))
    assert steps.ended[:row].sum() == 3


def test_each_agents_events_add_up_to_its_reward(game):
    def worth(agent, info):
        return sum(game.file.agents[agent].rewards.get(event, 0) for event in info["events"])

    env, random = sonder_envs.env(game), np.random.default_rng(0)
    env.reset(seed=1)
    for agent in env.agent_iter():
        _, reward, terminated, truncated, info = env.last()
        assert reward == worth(agent, info)
        env.step(None if terminated or truncated else random.integers(5))
    env = sonder_envs.parallel_env(game)
    env.reset(seed=1)
    while env.agents:
        _, rewards, _, _, infos = env.step({agent: random.integers(5) for agent in env.agents})
        assert rewards == {agent: worth(agent, info) for agent, info in infos.items()}


def test_parallel_moves_apply_in_seat_order(small_game):
    game = small_game("LoO/l..", learner='eats = ["learner", "other"]')
    env = sonder_envs.parallel_env(game)
    env.reset()
    infos = env.step({"other": WEST, "learner": EAST})[-1]
    assert [info["events"][0] for info in infos.values()] == ["pellet_taken", "pellet_lost"]


@pytest.mark.parametrize("action", [5, -1, 256, 1.5, None, "east", np.zeros(2, int)])
def test_a_bad_action_is_refused_and_changes_nothing(action):
    turns, parallel = sonder_envs.env("assistive-1"), sonder_envs.parallel_env("assistive-1")
    for env, step in ((turns, action), (parallel, {"learner": EAST, "other": action})):
        env.reset(seed=0)
        before = env.match.engine.snapshots()
        with pytest.raises(InputError, match=r"cannot take the action .* 4 \(stay\)"):
            env.step(step)
        assert np.array_equal(env.match.engine.snapshots(), before)


def test_other_misuse_is_explained():
    env = sonder_envs.parallel_env("assistive-1")
    with pytest.raises(InputError, match="call reset"):
        env.step({})
    with pytest.raises(InputError, match="a seed is a whole number"):
        env.reset(seed=-1)
    env.reset()
    with pytest.raises(InputError, match="none for 'other'"):
        env.step({"learner": STAY})
    with pytest.raises(InputError, match="'learner' has no script"):
        env.scripted_action("learner")


def test_a_copy_plays_on_by_itself():
    env = sonder_envs.env("assistive-1")
    env.reset(seed=0)
    twin = copy.deepcopy(env)
    twin.step(EAST)
    assert (env.agent_selection, twin.agent_selection) == ("learner", "other")
    env.step(EAST)
    assert np.array_equal(env.render(), twin.render())


def colours(picture):
    return [tuple(pixel) for pixel in picture[TILE // 2, TILE // 2 :: TILE].tolist()]


def test_a_picture_shows_each_cell_and_the_status(small_game):
    env = sonder_envs.env(small_game("LBDlo#O", 'button = { effect = "door" }'), "rgb_array")
    env.reset()
    shut = ["red", "green", "wood", "red", "yellow", "wall", "yellow"]
    assert colours(env.render()) == [RGB[name] for name in shut]
    env.step(EAST)
    assert colours(env.render())[:3] == [RGB["black"], RGB["red"], RGB["black"]]
    assert tuple(env.render()[0, 0]) == RGB["green"]


def test_a_soft_view_blends_the_hard_ones():
    game, red, yellow = load_game("assistive-1"), np.full((5, 5), PELLET), np.full((5, 5), 6)
    hard = [draw_view(game, 1, cells).astype(float) for cells in (red, yellow)]
    soft = draw_view(game, 1, 0.25 * np.eye(7)[red] + 0.75 * np.eye(7)[yellow])
    assert soft.dtype == np.uint8
    assert np.abs(soft - 0.25 * hard[0] - 0.75 * hard[1]).max() <= 2
    assert colours(hard[0][2 * TILE :])[1:3] == [RGB["red"], RGB["yellow"]]


@pytest.mark.parametrize("page", ["environments", "recordings", "games"])
def test_the_manuals_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (Path(__file__).parents[2] / "docs" / f"{page}.md").read_text()
    blocks = re.findall(r"```(python|toml|csv)\n(.*?)```", text, re.DOTALL)
    assert blocks
    for language, block in blocks:
        if language == "python":
            exec(block, {})
        elif language == "toml":
            assert Game(block).effect == "door" or "cake" in Game(block).events
        else:
            Path("example.csv").write_text(block)
            assert read_recording("example.csv", "assistive-2").episode.max() == 1
