"""The acting RLModule, loaded by itself, plays as the learner's actor does."""

import numpy as np
import pytest
import torch
from ray.rllib.core.rl_module.rl_module import RLModule

from sonder_envs import load_game
from sonder_envs.errors import InputError
from sonder_policies.actors.epsilon_greedy import EpsilonGreedyActor
from sonder_policies.collection.collector import Collector
from sonder_policies.learners.dqn import DQNLearner
from sonder_policies.problem import Problem
from sonder_policies.registry import make_settings
from sonder_policies.rllib.modules import population_spec

GAME = load_game("assistive-1").text.replace("max_rounds = 250", "max_rounds = 20")
PROBLEM = Problem(name="short", text=GAME)
WORLDS = 3


class Contrary(EpsilonGreedyActor):
    def choose(self, *turn):
        return (super().choose(*turn) + 1) % 4


class OwnActor(DQNLearner):
    def actor(self, worlds):
        return Contrary(self.online, self.task, self.settings, worlds)


def exported(path, **settings):
    settings = make_settings({"method": "selfish", "hidden": 32, "memory": 0.5} | settings)
    module = population_spec(PROBLEM, settings).build()["learner"]
    module.save_to_path(path)
    return RLModule.from_checkpoint(path), module.part


@pytest.mark.parametrize("algorithm", ["dqn", f"{__name__}:OwnActor"])
@pytest.mark.parametrize("seeds", [1, 2])
def test_with_its_state_it_takes_the_actors_actions(tmp_path, algorithm, seeds):
    module, learner = exported(tmp_path, algorithm=algorithm, seeds=seeds)
    keys = np.arange(seeds * WORLDS)
    steps = Collector(PROBLEM, keys, {0: learner.actor(len(keys))}).play(40).steps
    forgetful = []
    for row, actions in enumerate(steps.action):
        if row % 20 == 0:
            state = module.get_initial_state()
        batch = {"obs": steps.observation[row], "action_mask": steps.legal[row]}
        batch = {key: torch.tensor(each).view(seeds, WORLDS, -1) for key, each in batch.items()}
        out = module.forward_inference(batch | {"state_in": state})
        assert out["actions"].ravel().tolist() == actions.tolist()
        state, plain = out["state_out"], module.forward_inference(batch)
        best = plain["q_values"].masked_fill(~batch["action_mask"], -torch.inf).argmax(-1)
        assert torch.equal(plain["actions"], best)
        forgetful.append(best.ravel())
    assert (np.stack(forgetful) != steps.action).any()


def test_it_takes_rllibs_own_layout_and_refuses_what_the_kernels_would_misread(tmp_path):
    module, _ = exported(tmp_path)
    views = torch.zeros(4, 1, *module.observation_space.shape)
    state = {k: torch.stack([each.float()] * 4) for k, each in module.get_initial_state().items()}
    given = {"observation": views, "action_mask": torch.eye(5)[:4, None]}
    out = module.forward_inference({"obs": given, "state_in": state})
    assert out["actions"].tolist() == [[0], [1], [2], [3]]
    assert out["state_out"]["memory"].shape == state["memory"].shape
    assert (out["state_out"]["memory"].sum(), state["memory"].sum()) == (4, 0)
    for bad, message in (views + 99, "outside"), (views[..., 1:], "shaped"), (views[1:], "4 rows"):
        with pytest.raises(InputError, match=message):
            module.forward_inference({"obs": bad, "state_in": state})
