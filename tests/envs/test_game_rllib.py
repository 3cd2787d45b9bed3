import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

from driving import play
from sonder_envs.errors import InputError
from sonder_envs.games.game import load_game
from sonder_envs.games.worlds import GameWorlds
from sonder_envs.rllib import MultiAgentGame
from sonder_policies.rllib.scripted import scripted_specs

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "name", ["assistive-2", "adversarial-1", "three-agents", "meadow", "learner second"]
)
def test_episodes_beside_the_frozen_modules_equal_those_of_a_batch(name, learner_second):
    game = learner_second if name == "learner second" else load_game(name)
    env, worlds = MultiAgentGame({"game": game}), GameWorlds(game, [5])
    modules = {agent: spec.build() for agent, spec in scripted_specs(game).items()}
    steps = play(worlds, np.random.default_rng(0).integers(5, size=500)).steps
    row = 0
    for seed in (5, None):
        (seen, _), total, over = env.reset(seed=seed), 0, False
        while not over:
            ((agent, observation),) = seen.items()
            assert env.observation_spaces[agent].contains(observation)
            assert ("state" in observation) == (agent != "learner")
            if agent == "learner":
                assert np.array_equal(observation["observation"], steps.observation[row, 0])
                action, row = steps.action[row, 0], row + 1
            else:
                batch = {"obs": {"state": torch.from_numpy(observation["state"][None])}}
                action = modules[agent].forward_exploration(batch)["actions"].item()
            seen, rewards, terminated, truncated, _ = env.step({agent: action})
            total, over = total + rewards["learner"], terminated["__all__"] or truncated["__all__"]
        assert steps.ended[row - 1, 0]
        assert terminated["__all__"] == steps.terminated[row - 1, 0]
        assert total == steps.outcome[row - 1, 0, worlds.task.outcomes.index("return/learner")]
        assert list(seen) == game.names
        assert "state" not in seen["learner"]


def test_a_misspelled_option_is_refused():
    with pytest.raises(InputError, match="did you mean 'one_hot'"):
        MultiAgentGame({"game": "assistive-1", "onehot": True})


@pytest.mark.usefixtures("local_ray")
def test_stock_ppo_learns_beside_the_frozen_other(small_game, tmp_path):
    rewards = "rewards = { own_pellet = 1, step = -1 }"
    game = small_game("..L..l/O..o..", "max_rounds = 12", rewards)
    (tmp_path / "walk.toml").write_text(game.text)
    config = runpy.run_path(ROOT / "examples/rllib_ppo.py")["ppo_config"](tmp_path / "walk.toml")
    config.training(train_batch_size_per_learner=512, minibatch_size=64, lr=3e-3)
    algorithm = config.reporting(metrics_num_episodes_for_smoothing=20).build_algo()
    results = [algorithm.train() for _ in range(6)]
    algorithm.stop()
    returns = [result["env_runners"]["agent_episode_returns_mean"]["learner"] for result in results]
    assert returns[0] < -8
    assert returns[-1] > -4
    assert "total_loss" not in results[-1]["learners"].get("other", {})
