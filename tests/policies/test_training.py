import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from sonder_envs.errors import InputError, RunError
from sonder_envs.games.symbols import AGENT, EAST, FLOOR, STAY, WALL, WEST
from sonder_policies.actors.epsilon_greedy import EpsilonGreedyActor
from sonder_policies.agent import Agent
from sonder_policies.collection.exploration import TrainingCollector
from sonder_policies.emote.model import build_model
from sonder_policies.settings import METHODS, TrainingSettings
from sonder_policies.training import train
from sonder_policies.weighting import Gains

SHORT = {"rounds": 4096, "hidden": 32, "target_every": 1024, "search_every": 2048}


def weights(problem, **settings):
    return train(problem, TrainingSettings(**SHORT | settings)).learned()


def differing(one, another):
    return {name for name in one if not torch.equal(one[name], another[name])}


@pytest.mark.parametrize("method", [name for name in METHODS if name != "reciprocal"])
def test_only_the_methods_that_say_so_read_the_others_true_rewards(problem, method):
    table = "{ own_pellet = 20, harmed = -50, harms = 10, step = -1 }"
    changed = problem("adversarial-1", (table, "{ own_pellet = -7, harmed = 3, button = 9 }"))
    moved = differing(weights(problem(), method=method), weights(changed, method=method))
    assert bool(moved) == (method in ("oracle", "shared", "svo", "inequity-aversion"))


@pytest.mark.parametrize("method", ["e-feature", "e-image"])
def test_the_emote_loss_moves_only_the_imagination(problem, method):
    settings = TrainingSettings(method=method, **SHORT)
    model = build_model(problem(), settings)
    agent = Agent(model)
    agent.observe(TrainingCollector(problem(), model.learner).collect(0))
    before = {name: value.clone() for name, value in model.state_dict().items()}
    model.emote.losses(next(agent.observers["emote"].trainer.minibatches(1, agent.clock)))[
        "loss"
    ].sum().backward()
    reached = {name for name, weight in model.named_parameters() if weight.grad is not None}
    agent.observers["emote"].trainer.sgd_steps(3, agent.clock)
    assert differing(before, model.state_dict()) == reached
    assert "emote.imaginations.0.kinds" in reached
    assert all(name.startswith("emote.imaginations.") for name in reached)


@pytest.mark.parametrize("method", ["e-feature", "e-image", "b-invis", "analogy"])
def test_an_imagination_agrees_with_itself_and_keeps_the_fixed_kinds(problem, method):
    model = train(problem(), TrainingSettings(method=method, seeds=2, **SHORT))
    imagination, q = model.emote[0], model.emote.q_copy
    rollout = TrainingCollector(problem(), model.learner).collect(0)
    views = torch.from_numpy(rollout.moves.after[:, :, 0, 1].reshape(2, -1, 31))
    seen, imagined = imagination.encode(views), imagination.imagine(views)
    torch.testing.assert_close(imagination.other_q(q, views), q.on_features(imagined))
    torch.testing.assert_close(imagination.distance(views), (imagined - seen).abs().sum(-1))
    fixed = torch.isin(views[..., :25], torch.tensor([FLOOR, WALL, AGENT]))
    cells = (imagined - seen)[..., :175].unflatten(-1, (25, 7))
    assert cells[fixed].abs().max() < 1e-6
    assert set(imagined[..., 175:177].unique().tolist()) == {0, 1}


def test_a_runaway_temperature_leaves_a_slope_for_the_flip(problem):
    settings = TrainingSettings(method="e-feature", delta=0.0, **SHORT)
    model = train(problem("adversarial-2"), settings)
    agent, imagination = Agent(model), model.emote[0]
    agent.observe(TrainingCollector(problem("adversarial-2"), model.learner).collect(0))
    imagination.log_temperature.data.fill_(200)
    model.emote.losses(next(agent.observers["emote"].trainer.minibatches(1, agent.clock)))[
        "loss"
    ].sum().backward()
    assert imagination.flip.grad.abs().item() > 1e-8


@pytest.mark.parametrize("method", ["selfish", "analogy"])
def test_a_seed_learns_the_same_in_any_population(problem, method):
    alone = weights(problem(), method=method, seed=6)["learner.online.first"]
    together = weights(problem(), method=method, seed=5, seeds=2)["learner.online.first"]
    assert not torch.equal(together[0], together[1])
    torch.testing.assert_close(together[1], alone[0], atol=1e-4, rtol=0)


def test_the_same_seed_gives_the_same_weights_whatever_the_hash_seed_or_threads():
    script = """
import hashlib, sys
from sonder_envs.games.game import load_game
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings
from sonder_policies.training import train
problem = Problem(name="", text=load_game("three-agents").text)
for method in ("e-feature", "analogy"):
    tensors = train(problem, TrainingSettings(method=method, rounds=2048, seeds=2)).learned()
    print(hashlib.sha256(b"".join(t.numpy().tobytes() for t in tensors.values())).hexdigest())
many = TrainingSettings(method="selfish", rounds=2048, seeds=2, worlds=1024, rollout=1, hidden=32)
print(hashlib.sha256(train(problem, many).learner.online.first.detach().numpy()).hexdigest())
assert "ray" not in sys.modules
"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script],
            env=os.environ | {"PYTHONHASHSEED": number, "NUMBA_NUM_THREADS": number},
        )
        for number in "12"
    )
    assert first == second
    assert len(set(first.split())) == 3


def test_a_last_rollout_of_one_round_holds_no_transition(problem):
    model = train(problem(), TrainingSettings(method="e-feature", rounds=1024 + 64, hidden=32))
    assert np.isfinite(model.inferred_rewards()["other"]["step"]).all()


def test_a_non_finite_loss_stops_the_run(problem):
    with pytest.raises(RunError, match="learner loss of seed 3 is not finite"):
        weights(problem(), method="selfish", seed=3, learning_rate=1e30)


@pytest.mark.parametrize(
    "reward", [lambda p: p.own[0], lambda p: p.own[:, :512], lambda p: p.gains]
)
def test_a_weighting_of_the_wrong_shape_is_refused(problem, monkeypatch, reward):
    monkeypatch.setattr(Gains, "reward", staticmethod(reward))
    with pytest.raises(InputError, match=r"weighting gains .* not \[seeds, rows\]"):
        weights(problem("three-agents"), method="analogy")


def test_memory_breaks_a_circle_and_the_mask_holds(problem):
    task = problem().task
    q, legal = torch.zeros(1, 1, 5), np.ones((1, 5), bool)
    q[0, 0, [WEST, STAY, EAST]], legal[0, WEST] = torch.tensor([9, 1.25, 1]), False
    settings = TrainingSettings(memory=0.1 / task.reward_scale)
    actor = EpsilonGreedyActor(lambda _: q, task, settings, worlds=1)
    observation = np.zeros((1, 31), np.uint8)
    observation[0, 27:29] = 4, 3

    def choose(first=False):
        return actor.choose(observation, legal, np.zeros(1, int), np.array([first]))[0]

    assert [choose() for _ in range(3)] == [STAY, STAY, EAST]
    assert choose(first=True) == STAY
    actor.explore(1.0, np.arange(4)[:, None] / 4)
    assert [choose() for _ in range(4)] == [0, 1, 3, 4]
