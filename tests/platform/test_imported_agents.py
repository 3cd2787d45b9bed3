"""An RLlib module must give the odds that it gives behind its own connectors."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.connectors.env_to_module.observation_preprocessor import (
    MultiAgentObservationPreprocessor,
)
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune import register_env

import sonder
from sonder.training.resolver import resolve
from sonder_envs import InputError
from sonder_policies.actors.frozen import frozen_actors, make_actor

BOX = spaces.Box(-np.inf, np.inf, (2,), np.float64)
SPACES = {
    "box": BOX,
    "picture": spaces.Box(-np.inf, np.inf, (8, 8, 1), np.float32),
    "dict": spaces.Dict(own=BOX, goal=spaces.MultiDiscrete([2, 4]), aim=spaces.Discrete(3)),
}


@pytest.fixture(autouse=True)
def environment(own_code, monkeypatch):
    import awkward

    class Spaced(awkward.Guess):
        def __init__(self, kind):
            super().__init__()
            self.possible_agents, self.kind = ["a", "b"], kind

        def observation_space(self, agent):
            return SPACES[self.kind]

        def observations(self):
            return {name: self.observe(name) for name in "ab"}

        def observe(self, name):
            own = self.random.normal([50, 0], 3 if name == "b" else 1)
            if self.kind == "picture":
                return self.random.normal(size=(8, 8, 1)).astype(np.float32)
            if self.kind == "box":
                return own + 1e9
            return {"own": own, "goal": self.random.integers([2, 4]), "aim": self.round % 3}

    monkeypatch.setattr(awkward, "Spaced", Spaced, raising=False)
    return Spaced


class Negated(MultiAgentObservationPreprocessor):
    def preprocess(self, observations, episode):
        return {name: -seen for name, seen in observations.items()}


def saved(folder, environment, kind, connectors, **model):
    """An env runner that has played, and its module's folder in an Algorithm's layout."""
    register_env("spaced", lambda config: ParallelPettingZooEnv(environment(kind)))
    config = (
        PPOConfig()
        .environment("spaced", disable_env_checking=True)
        .env_runners(env_to_module_connector=lambda *_, **__: connectors())
        .multi_agent(policies={"p"}, policy_mapping_fn=lambda *_, **__: "p")
        .rl_module(model_config={"fcnet_hiddens": [16], **model})
        .debugging(seed=0)
    )
    runner = MultiAgentEnvRunner(config)
    runner.sample(num_timesteps=40)
    runner.save_to_path(folder / "env_runner")
    (folder / "class_and_ctor_args.pkl").touch()
    runner.module["p"].save_to_path(module := folder / "learner_group/learner/rl_module/p")
    return runner, module


def imported(module, kind):
    options = {"learner": "a", "others": {"b": str(module)}, "env_arguments": {"kind": kind}}
    return resolve("awkward:Spaced", options).problem


@pytest.mark.parametrize(
    ("kind", "pieces", "model"),
    [
        ("dict", [FlattenObservations], {}),
        ("box", [MeanStdFilter], {}),
        ("dict", [FlattenObservations, MeanStdFilter], {}),
        ("dict", [FlattenObservations, MeanStdFilter], {"use_lstm": True, "lstm_cell_size": 8}),
        ("picture", [Negated], {"conv_filters": [[4, 3, 2]], "head_fcnet_hiddens": [8]}),
    ],
)
def test_it_plays_as_behind_its_connectors(tmp_path, environment, kind, pieces, model):
    runner, module = saved(
        tmp_path, environment, kind, lambda: [piece(multi_agent=True) for piece in pieces], **model
    )
    problem, raw, observe = imported(tmp_path if model else module, kind), [], environment.observe
    for piece in runner._env_to_module.connectors:
        piece._update_stats = False

    def recorded(env, name):
        seen = observe(env, name)
        raw.extend([seen] * (name == "b"))
        return seen

    environment.observe = recorded
    episode = runner.sample(num_episodes=1)[0].agent_episodes["b"]
    logits = torch.tensor(np.array(episode.get_extra_model_outputs("action_dist_inputs")))
    first = logits.double().softmax(-1)[:, 0].numpy()
    assert ("b" in problem.frozen, len(problem.code)) == ((False, 2) if model else (True, 1))
    player = make_actor(problem.policies["b"], problem.frozen.get("b"), problem.task, 2)
    for step, chance in enumerate(first):
        turn = SimpleNamespace(
            seat=1,
            worlds=np.arange(2),
            controls=problem.controls(),
            first=np.full(2, step == 0),
            legal=np.ones((2, 2), bool),
            raw=[raw[step]] * 2,
            rewards=[0.0] * 2,
            draws=chance + np.array([-1e-5, 1e-5]),
        )
        assert player.act(turn).tolist() == [0, 1]


@pytest.mark.parametrize(
    "space", [spaces.Discrete(3), spaces.MultiDiscrete([2, 3]), spaces.Box(-9, 9, (1,))], ids=str
)
def test_a_mixed_module_draws_in_any_space_unless_it_is_greedy(tmp_path, environment, space):
    environment.action_space = lambda env, agent: space
    step = environment.step
    environment.step = lambda env, actions: step(env, dict.fromkeys(actions, 0))
    _, module = saved(tmp_path, environment, "box", list)
    environment.action_space = lambda env, agent: space if agent == "b" else spaces.Discrete(2)

    def played(problem, draws):
        turn = SimpleNamespace(
            seat=1,
            worlds=np.arange(len(draws)),
            controls=problem.controls_at(1),
            first=np.ones(len(draws), bool),
            legal=np.ones((len(draws), problem.controls_at(1).size), bool),
            raw=[np.zeros(2)] * len(draws),
            rewards=[0.0] * len(draws),
            draws=draws,
        )
        return np.ravel(frozen_actors(problem, len(draws))[1].act(turn))

    problem, draws = imported(module, "box"), np.arange(16) / 16
    assert len({*(actions := played(problem, draws))}) > 2
    assert played(problem, draws[5:]) == pytest.approx(actions[5:])
    assert len({*played(imported(sonder.greedy(module), "box"), draws)}) == 1
    stored = problem.model_copy(update={"samples": False})
    assert (len({*played(stored, draws)}) > 1) == isinstance(space, spaces.Discrete)


def test_what_cannot_be_followed_is_refused(tmp_path, environment):
    _, module = saved(tmp_path, environment, "box", list)
    with pytest.raises(InputError, match="does not say whether its observations were filtered"):
        imported(shutil.copytree(module, tmp_path / "alone"), "box")
