"""A Stable-Baselines3 model plays with the odds that it had at home, or is refused."""

from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv
from scipy.stats import ks_2samp
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import sonder
from driving import Given
from sonder.runs.trust import take_again, untrusted
from sonder.training.resolver import resolve
from sonder_envs import InputError, plugins
from sonder_envs.adapters import random_play
from sonder_policies.collection.collector import Collector
from sonder_policies.problem import Problem

SEES, SEEN = spaces.Box(40, 60, (2,)), np.float32([49, 51])
THREE, BOX = spaces.Discrete(3), spaces.Box(-2, 2, (2,))
PARTS = spaces.MultiDiscrete([2, 3])


@pytest.fixture(autouse=True)
def brief_probing(monkeypatch):
    monkeypatch.setattr(random_play, "MEASURED_STEPS", 4)
    monkeypatch.setattr(random_play, "COMPARED_STEPS", 2)


def worth(action):
    return float(np.ravel(action) @ 3.0 ** np.arange(np.size(action)))


class Once(ParallelEnv):
    """Agent 1 is paid a number that tells its action."""

    possible_agents = (0, 1)

    def __init__(self, acts, mask=None, sees=SEES):
        self.acts, self.mask, self.sees = acts, mask, sees

    def observation_space(self, agent):
        return self.sees if agent else SEES

    def action_space(self, agent):
        return self.acts if agent else THREE

    def reset(self, seed=None, options=None):
        self.agents = [0, 1]
        return {0: SEEN, 1: SEEN}, {1: {"action_mask": self.mask}}

    def step(self, actions):
        self.agents = []
        return {}, {1: worth(actions[1])}, {}, {}, {}


class Home(gymnasium.Env):
    def __init__(self, acts, sees=SEES):
        self.action_space, self.observation_space = acts, sees

    def reset(self, seed=None, options=None):
        return SEEN, {}

    def step(self, action):
        return SEEN, 0.0, True, False, {}


def made(name, acts, sees=SEES, **options):
    package = "stable_baselines3" if name in ("PPO", "A2C", "SAC", "DQN") else "sb3_contrib"
    policy = "MlpLstmPolicy" if name == "RecurrentPPO" else "MlpPolicy"
    options |= {"buffer_size": 8} if name in ("SAC", "DQN") else {}
    algorithm = plugins.load_object(f"{package}:{name}")
    model = algorithm(policy, Home(acts, sees), seed=0, policy_kwargs={"net_arch": [4]}, **options)
    if hasattr(model.policy, "action_net"):
        torch.nn.init.normal_(model.policy.action_net.bias.data)
    return model


def seated(policy, *arguments, **options):
    given = {"learner": 0, "others": {1: policy}, "method": "selfish"}
    return resolve(partial(Once, *arguments, **options), given).problem


def paid(problem, keys=range(400)):
    steps = Collector(problem, np.array(keys), {0: Given(lambda turn: 0)}).play(1).steps
    return steps.outcome[0, :, 2]


@pytest.mark.parametrize(
    ("name", "acts"),
    [
        *((name, THREE) for name in ("PPO", "A2C", "MaskablePPO", "RecurrentPPO")),
        *((name, PARTS) for name in ("PPO", "MaskablePPO")),
        *((name, BOX) for name in ("PPO", "SAC")),
        ("PPO", spaces.MultiBinary(2)),
    ],
    ids=str,
)
def test_it_draws_as_at_home_and_by_its_worlds_own_key(name, acts):
    model = made(name, acts)
    at_home = [*map(worth, model.predict(np.tile(SEEN, (4000, 1)))[0])]
    problem, before = seated(model, acts), torch.get_rng_state()
    here = paid(problem)
    assert len({*here}) > 1 and ks_2samp(here.round(3), np.round(at_home, 3)).statistic < 0.08
    assert paid(problem, [7, 3]) == pytest.approx(here[[7, 3]], abs=1e-4)
    assert torch.equal(torch.get_rng_state(), before)
    best = worth(model.predict(SEEN, deterministic=True)[0])
    assert paid(seated(sonder.greedy(model), acts), range(9)) == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("name", ["PPO", "MaskablePPO", "RecurrentPPO", "DQN"])
def test_it_keeps_to_the_mask_and_to_the_spaces_start(name):
    problem = seated(made(name, THREE), spaces.Discrete(3, start=5), np.int8([1, 0, 1]))
    found = {*paid(problem, range(100))}
    assert found <= {5, 7} and len(found) == (1 if name == "DQN" else 2)


def test_an_action_of_several_parts_does_so_too():
    acts, mask = spaces.MultiDiscrete([2, 3], start=[1, 1]), (np.int8([1, 1]), np.int8([0, 0, 1]))
    assert {*paid(seated(made("PPO", PARTS), acts, mask), range(100))} == {1 + 9, 2 + 9}


def test_a_run_that_was_stored_beside_a_greedy_model_keeps_it(tmp_path):
    made("PPO", THREE).save(path := tmp_path / "model.zip")
    stored = seated(path, THREE).model_dump()
    assert len({*paid(Problem(**stored), range(50))}) == 3
    del stored["samples"]
    assert len({*paid(Problem(**stored), range(50))}) == 1


def test_a_greedy_model_is_trusted_and_given_again_as_any_other(tmp_path):
    (model := made("PPO", THREE)).save(path := tmp_path / "model.zip")
    file = seated(f"greedy+{path}", THREE).code[1:]
    assert untrusted(file, []) == [f"file:{path}"] and not untrusted(file, [path])
    problem = seated(sonder.greedy(model), THREE)
    before = paid(problem, range(20))
    for again in (lambda: model, lambda: sonder.greedy(model)):
        del plugins._held[problem.code[1]]
        take_again(problem, None, {1: again()})
        assert (paid(problem, range(20)) == before).all()


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_a_model_without_its_statistics_is_refused(algorithm, tmp_path):
    sizes = {"n_steps": 4, "batch_size": 4, "n_epochs": 1} if algorithm is PPO else {}
    plain, path = DummyVecEnv([lambda: Home(THREE)]), tmp_path / "model.zip"
    algorithm("MlpPolicy", plain, **sizes).learn(4).save(path)
    assert seated(path, THREE).samples
    algorithm("MlpPolicy", home := VecNormalize(plain), **sizes).learn(4).save(path)
    for given in (path, algorithm.load(path)):
        with pytest.raises(InputError, match="trained behind VecNormalize"):
            seated(given, THREE)
    model = algorithm.load(path, env=home)
    best = model.predict(home.normalize_obs(SEEN), deterministic=True)[0]
    assert paid(seated(sonder.greedy(model), THREE), [0]) == best


def test_a_model_from_other_spaces_is_refused():
    with pytest.raises(InputError, match=r"acts in Discrete\(3\), and its seat in Discrete\(4\)"):
        seated(made("DQN", THREE), spaces.Discrete(4))
    with pytest.raises(InputError, match=r"acts in Box\(-1.0, 1.0"):
        seated(made("PPO", spaces.Box(-1, 1, (2,))), BOX)
    with pytest.raises(InputError, match=r"observed Box\(0.0, 1.0"):
        seated(made("PPO", THREE, spaces.Box(0, 1, (2,))), THREE, sees=spaces.Box(0, 255, (2,)))
    with pytest.raises(InputError, match="is for a Stable-Baselines3 model or an RLlib"):
        seated(sonder.greedy(lambda seen: 0), THREE)
