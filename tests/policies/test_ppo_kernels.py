import numpy as np
import pytest
import torch

from sonder_policies.actors.sampling import sample_actions
from sonder_policies.agent import Agent
from sonder_policies.collection.exploration import TrainingCollector
from sonder_policies.emote.model import build_model
from sonder_policies.learners.backends.cpu_ppo import FIGURES
from sonder_policies.settings import TrainingSettings


@pytest.mark.parametrize(("game", "method"), [("assistive-1", "selfish"), ("clean-up", "shared")])
def test_the_kernels_give_the_loss_and_gradients_of_autograd(problem, game, method):
    sizes = {"seeds": 2, "worlds": 4, "rollout": 16, "minibatches": 2, "hidden": 32}
    settings = TrainingSettings(method=method, algorithm="ppo", entropy=0.3, **sizes)
    agent = Agent(build_model(problem(game), settings))
    agent.observe(TrainingCollector(problem(game), agent.learner).collect(0))
    ppo = getattr(agent.learner, "members", [agent.learner])[0]
    batch = next(ppo.trainer.minibatches(1, agent.clock))
    # So that some ratios are clipped on each side, and some actions illegal.
    random = torch.Generator().manual_seed(0)
    batch["log_chance"] += 0.3 * torch.randn(batch["action"].shape, generator=random)
    batch["legal"] &= torch.rand(batch["legal"].shape, generator=random) < 0.7
    batch["legal"].scatter_(-1, batch["action"].long()[..., None], True)
    figures, gradients = ppo.trainer.gradients(batch)
    losses, weights = ppo.losses(batch), ppo.trainer.optimizer.weights
    expected = [losses[name].detach() for name in FIGURES]
    np.testing.assert_allclose(figures, torch.stack(expected), rtol=1e-4, atol=1e-6)
    slopes = torch.autograd.grad(losses["loss"].sum(), weights)
    torch.testing.assert_close([gradients[w] for w in weights], slopes, rtol=1e-4, atol=1e-6)


def test_actions_are_drawn_by_their_chances_among_the_legal():
    draws = np.arange(1000) / 1000
    logits = np.tile(np.log([9, 1, 3, 9], dtype=np.float32), (1000, 1))
    legal = np.tile([False, True, True, False], (1000, 1))
    counts = np.bincount(sample_actions(logits, legal, draws), minlength=4)
    assert counts[0] == counts[3] == 0 and abs(counts[1] - 250) <= 1
