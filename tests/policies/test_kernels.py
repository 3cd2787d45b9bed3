"""The Numba kernels against plain torch."""

import copy

import pytest
import torch

from sonder_policies.agent import Agent
from sonder_policies.collection.exploration import TrainingCollector
from sonder_policies.emote.model import build_model
from sonder_policies.equations import squared_error, value_of
from sonder_policies.kernels.fitting import fit
from sonder_policies.layers import Numbers, OneHot, Perceptron
from sonder_policies.learners.backends.reference import ReplayTrainer
from sonder_policies.optimizer import make_optimizer
from sonder_policies.settings import TrainingSettings
from sonder_policies.trainer import run_kernel

SIZES = [7, 7, 3, 2, 9, 9, 4]


def random_case(rows, hidden, sizes=SIZES):
    torch.manual_seed(rows)
    encode = OneHot(sizes) if sizes else Numbers(21)
    network = Perceptron(encode, hidden, 5, [3, 4, 5], "test", scale=2.5)
    torch.nn.init.normal_(network.second_bias, std=0.1)
    torch.nn.init.normal_(network.last_bias)
    if not sizes:
        return network, torch.randn(3, rows, 21).round(decimals=1)
    return network, (torch.rand(3, rows, len(sizes)) ** 3 * torch.tensor(sizes)).byte()


@pytest.mark.parametrize(("rows", "hidden"), [(1, 32), (13, 64), (64, 32), (259, 128)])
@pytest.mark.parametrize(
    "sizes", [SIZES, [14] * 121 + [256, 1, 4], None], ids=["narrow", "wide", "numbers"]
)
def test_outputs_and_gradients_equal_torchs(rows, hidden, sizes):
    network, observation = random_case(rows, hidden, sizes)
    slope = torch.randn(3, rows, 5) * (torch.rand(3, rows, 5) < 0.5)
    plain, fast = network.on_features(network.encode(observation)), network(observation)
    torch.testing.assert_close(fast, plain)
    with torch.no_grad():
        assert torch.equal(network(observation), fast)
        assert torch.equal(network(observation[:, -1:]), fast[:, -1:])
    gradients = [torch.autograd.grad(out, network.weights(), slope) for out in (fast, plain)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_numbers_that_need_a_gradient_get_it():
    network, observation = random_case(4, 32, None)
    network(observation.requires_grad_()).sum().backward()
    assert observation.grad.all()


def test_threads_share_out_the_seeds_and_change_no_bit(monkeypatch):
    network, observation = random_case(500, 32, [14] * 70)
    results = []
    for threads in (1, 2, 3):
        monkeypatch.setattr("sonder_envs.threads.usable_threads", lambda threads=threads: threads)
        out = network(observation)
        results.append((out, *torch.autograd.grad(out.sum(), network.weights())))
    torch.testing.assert_close(results[1:], results[:1] * 2, rtol=0, atol=0)


def test_a_nan_reaches_the_output():
    network, observation = random_case(4, 32)
    with torch.no_grad():
        network.first[1] = torch.nan
    assert network(observation).isnan().all(-1).all(-1).tolist() == [False, True, False]


def test_adam_equals_torchs():
    network, _ = random_case(1, 32)
    twin = copy.deepcopy(network)
    ours, theirs = make_optimizer(network, 0.01), torch.optim.Adam(twin.parameters(), 0.01)
    for _ in range(20):
        for weight, same in zip(network.parameters(), twin.parameters(), strict=True):
            weight.grad = same.grad = torch.randn_like(weight) * (torch.rand_like(weight) < 0.5)
        ours.step()
        theirs.step()
    torch.testing.assert_close(network.state_dict(), twin.state_dict())


@pytest.mark.parametrize(("rows", "hidden"), [(1, 32), (23, 96), (130, 128)])
def test_fitting_gives_the_bits_of_autograd_and_adam(rows, hidden):
    network, observation = random_case(3 * rows, hidden)
    twin, observation = copy.deepcopy(network), observation.unflatten(1, (3, rows))
    chosen, target = torch.randint(5, (3, 3, rows)).char(), 9 * torch.randn(3, 3, rows)
    ours, theirs = make_optimizer(network, 0.01), make_optimizer(twin, 0.01)

    def losses(index):
        value = value_of(twin(observation[:, index]), chosen[:, index])
        return {"loss": squared_error(value, target[:, index], twin.scale)}

    for _ in range(2):
        found = run_kernel(fit, ours, network, observation.numpy(), chosen.numpy(), target.numpy())
        torch.testing.assert_close(found, theirs.sgd_steps(losses, range(3))["loss"])
    torch.testing.assert_close(network.state_dict(), twin.state_dict(), rtol=0, atol=0)


def test_a_rollouts_updates_in_one_call_give_the_bits_of_separate_ones(problem):
    settings = TrainingSettings(method="selfish", seeds=2, hidden=64, batch=50)
    one, separate = (Agent(build_model(problem(), settings)) for _ in range(2))
    rollout = TrainingCollector(problem(), one.model.learner).collect(0)
    one.observe(rollout)
    separate.observe(rollout)
    # Ten minibatches make two whole chunks and a part.
    expected = ReplayTrainer.sgd_steps(separate.learner.trainer, 10, separate.clock)
    torch.testing.assert_close(one.learner.trainer.sgd_steps(10, one.clock), expected)
    torch.testing.assert_close(one.model.state_dict(), separate.model.state_dict(), rtol=0, atol=0)
