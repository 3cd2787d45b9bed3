"""`add_emote` on RLlib's own PPO and DQN."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import ray
import torch
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.rl_module import RLModule
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

from gifts import Gifts
from sonder_cluster.rllib import add_emote
from sonder_envs.errors import InputError
from sonder_policies.weighting import Weighting

game_config = runpy.run_path(Path(__file__).parents[2] / "examples/rllib_ppo.py")["ppo_config"]
WALK = """
map = "O.o.L..l"
max_rounds = 7
agents.learner = { start = "L", fixed_pellets = "l", rewards = { step = -1 } }
agents.other = { start = "O", fixed_pellets = "o", policy = "forager" }
"""


class WrappedGifts(ParallelPettingZooEnv):
    def __init__(self, config):
        super().__init__(Gifts())


class OwnLearner(PPOTorchLearner):
    pass


class Spy(ConnectorV2):
    def __call__(self, *, batch, episodes, **kwargs):
        self.rewards = np.concatenate(
            [each.agent_episodes["learner"].get_rewards() for each in episodes]
        )
        return batch


class Shifted(Weighting):
    def __init__(self, task, settings, *, shift=0.0):
        super().__init__(task, settings)
        self.shift = shift

    def reward(self, payoffs):
        return payoffs.own + self.shift


def gifts(config):
    """The other plays an untrained network."""
    return (
        config.environment(WrappedGifts)
        .env_runners(num_env_runners=0)
        .multi_agent(
            policies=["learner", "other"],
            policy_mapping_fn=lambda agent, *_, **__: agent,
            policies_to_train=["learner"],
        )
        .rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[16]))
        .debugging(seed=0)
    )


@pytest.mark.usefixtures("local_ray")
def test_ppo_infers_what_a_gift_is_worth_and_gives_and_resumes(tmp_path):
    config = gifts(PPOConfig()).env_runners(num_envs_per_env_runner=12)
    config.training(train_batch_size_per_learner=252, minibatch_size=64, num_epochs=4, lr=0.01)
    config.training(gamma=0.0).reporting(metrics_num_episodes_for_smoothing=20)
    add_emote(config, rollout=128, search_every=128, replays=64.0, batch=64, hidden=32)
    algorithm = config.build_algo()
    result = [algorithm.train() for _ in range(6)][-1]
    returns = result["env_runners"]["agent_episode_returns_mean"]
    assert result["inferred/other/gift"] == pytest.approx(10, abs=2)
    assert returns["other"] > 65
    assert {"loss/selfish", "loss/emote", "loss/inference"} <= result.keys()

    algorithm.save_to_path(tmp_path)
    restored = Algorithm.from_checkpoint(str(tmp_path))
    saved, loaded = (each.learner_group.get_state()["learner"] for each in (algorithm, restored))
    for key in ("emote", "rl_module"):
        np.testing.assert_equal(loaded[key], saved[key])
    assert restored.train()["emote/rounds"] > result["emote/rounds"]
    emote = RLModule.from_checkpoint(tmp_path / "learner_group/learner/rl_module/emote")
    assert emote.forward_inference({"obs": torch.zeros(1, 1, 4, 3)})["q_values"].shape[2:] == (4, 2)
    algorithm.stop(), restored.stop()


@pytest.mark.usefixtures("local_ray")
def test_a_game_keeps_the_users_cnn_lstm_connector_learner_and_true_returns(tmp_path):
    (tmp_path / "walk.toml").write_text(WALK)
    config = game_config(tmp_path / "walk.toml").env_runners(num_envs_per_env_runner=2)
    config.env_config |= {"one_hot": False, "planes": True}
    spec = config.rl_module_spec
    spec.rl_module_specs["learner"].model_config = DefaultModelConfig(
        conv_filters=[[4, 3, 1]], use_lstm=True, lstm_cell_size=8, max_seq_len=4
    )
    config.rl_module(rl_module_spec=spec)
    config.training(train_batch_size_per_learner=18, minibatch_size=8, num_epochs=1)
    config.learners(learner_connector=lambda *spaces: Spy())
    add_emote(config, weighting=Shifted, shift=100.0, rollout=16, search_every=32)
    algorithm = config.learners(learner_class=OwnLearner).build_algo()
    results = [algorithm.train() for _ in range(6)]
    learner = algorithm.learner_group._learner
    assert isinstance(learner, OwnLearner)
    assert any(isinstance(each, torch.nn.Conv2d) for each in learner.module["learner"].modules())
    # PPO adds a step without reward to each piece of an episode.
    assert set(learner._learner_connector[Spy][0].rewards) == {99, 0}
    returns = [each["env_runners"].get("agent_episode_returns_mean", {}) for each in results]
    assert -7 <= np.nanmax([each.get("learner", np.nan) for each in returns]) <= -3
    assert "inferred/other/step" in results[-1]
    assert set(algorithm.env_runner.module.keys()) == {"learner", "other"}
    algorithm.stop()


@pytest.mark.usefixtures("local_ray")
def test_dqn_replays_considerate_returns_and_the_model_sees_each_round_once():
    config = gifts(DQNConfig()).env_runners(rollout_fragment_length=5)
    config.reporting(min_sample_timesteps_per_iteration=80, min_time_s_per_iteration=0)
    config.training(n_step=2, gamma=0.5, num_steps_sampled_before_learning_starts=16)
    replay = {"type": "MultiAgentPrioritizedEpisodeReplayBuffer", "alpha": 0.6, "beta": 0.4}
    config.training(replay_buffer_config=replay)
    add_emote(config, method="e-feature", weighting=Shifted, shift=100.0, rollout=8, batch=8)
    algorithm = config.build_algo()
    result = algorithm.train()
    steps = algorithm.local_replay_buffer.sample(
        num_items=50, n_step=2, gamma=0.5, modules_to_sample=["learner"]
    )
    algorithm.stop()
    assert result["emote/rounds"] == result["num_env_steps_sampled_lifetime"] == 80
    assert all(148.5 <= step.get_rewards(0) <= 165 for step in steps)
    assert result["learners"]["learner"]["td_error_mean"] > 100
    assert result["env_runners"]["agent_episode_returns_mean"]["learner"] <= 80


@pytest.mark.parametrize(
    ("config", "settings", "message"),
    [
        (IMPALAConfig, {}, "PPOConfig or a DQNConfig"),
        (lambda: PPOConfig().environment("CartPole-v1"), {}, "multi-agent config"),
        (lambda: gifts(PPOConfig()).environment("CartPole-v1"), {}, "cannot be watched"),
        (lambda: gifts(PPOConfig()).learners(num_learners=2), {}, "use 0 or 1"),
        (lambda: gifts(PPOConfig()).multi_agent(policies_to_train=None), {}, "one learner"),
        (lambda: gifts(PPOConfig()).multi_agent(policies=["learner", "emote"]), {}, "rename"),
        (lambda: gifts(DQNConfig()), {}, "set type to 'MultiAgentPrioritized"),
        (lambda: gifts(PPOConfig()), {"learner": "other"}, "give 'other' a policy"),
        (lambda: gifts(PPOConfig()), {"metod": "oracle"}, "did you mean 'method'"),
        (lambda: gifts(PPOConfig()), {"considerate_discount": 0.5}, "use gamma"),
        (lambda: gifts(PPOConfig()), {"method": "b-vis"}, "not a game"),
        (
            lambda: game_config("assistive-1").multi_agent(policies_to_train=["other"]),
            {},
            "the learner of assistive-1 is 'learner'",
        ),
    ],
)
def test_what_cannot_work_is_refused(config, settings, message):
    with pytest.raises(InputError, match=message):
        add_emote(config(), **settings)


@pytest.mark.usefixtures("local_ray")
def test_the_plain_class_does_not_train_without_emote_unnoticed():
    with pytest.raises(InputError, match=r"config\.algo_class"):
        PPO(add_emote(gifts(PPOConfig())))


def test_ray_is_started_by_our_starter_and_a_search_waits_for_its_trials(monkeypatch):
    def starter():
        raise KeyboardInterrupt

    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("RLlib started Ray"))
    monkeypatch.setattr("sonder_cluster.rllib.stock.start_ray", starter)
    config = add_emote(gifts(PPOConfig()), own_weight=tune.uniform(0.2, 0.5))
    with pytest.raises(KeyboardInterrupt):
        config.build_algo()
