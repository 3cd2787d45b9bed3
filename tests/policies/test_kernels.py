"""The Numba kernels against plain torch."""

import copy

import pytest
import torch

from sonder_policies.layers import OneHot, Perceptron
from sonder_policies.optimizer import make_optimizer

SIZES = [7, 7, 3, 2, 9, 9, 4]


def random_case(rows, hidden):
    torch.manual_seed(rows)
    network = Perceptron(OneHot(SIZES), hidden, 5, [3, 4, 5], "test", scale=2.5)
    torch.nn.init.normal_(network.second_bias, std=0.1)
    torch.nn.init.normal_(network.last_bias)
    return network, (torch.rand(3, rows, len(SIZES)) * torch.tensor(SIZES)).byte()


@pytest.mark.parametrize(("rows", "hidden"), [(1, 32), (13, 64), (64, 32), (259, 128)])
def test_outputs_and_gradients_equal_torchs(rows, hidden):
    network, observation = random_case(rows, hidden)
    slope = torch.randn(3, rows, 5) * (torch.rand(3, rows, 5) < 0.5)
    plain, fast = network.on_features(network.encode(observation)), network(observation)
    torch.testing.assert_close(fast, plain)
    with torch.no_grad():
        assert torch.equal(network(observation), fast)
    gradients = [torch.autograd.grad(out, network.weights(), slope) for out in (fast, plain)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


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
