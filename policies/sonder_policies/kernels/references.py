"""Each kernel in plain NumPy, with the kernel's own arguments.

Products are `einsum`s, which wake no BLAS threads.
"""

from typing import Any

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.rollout import Steps


def _pass(observation: Array, starts: Array, weights: Any) -> tuple[Array, Array, Array, Array]:
    """The features, both hidden layers and the unscaled outputs."""
    first, second, second_bias, last, last_bias = weights
    features = observation
    if starts is not None:
        features = np.zeros((*observation.shape[:2], first.shape[1]), np.float32)
        np.put_along_axis(features, starts + observation, 1, -1)
    lower = np.einsum("srf,sfu->sru", features, first).clip(0)
    upper = (np.einsum("sru,suv->srv", lower, second) + second_bias).clip(0)
    return features, lower, upper, np.einsum("sru,sou->sro", upper, last) + last_bias


def _slopes(features: Array, lower: Array, upper: Array, weights: Any, gradient: Array) -> Any:
    to_upper = np.einsum("sro,sou->sru", gradient, weights[3]) * (upper > 0)
    to_lower = np.einsum("srv,suv->sru", to_upper, weights[1]) * (lower > 0)
    return (
        np.einsum("srf,sru->sfu", features, to_lower),
        np.einsum("sru,srv->suv", lower, to_upper),
        to_upper.sum(1, keepdims=True),
        np.einsum("sro,sru->sou", gradient, upper),
        gradient.sum(1, keepdims=True),
    )


def forward(
    observation: Array, starts: Array, weights: Any, scale: float, hidden: Array, out: Array
) -> None:
    _, lower, upper, outputs = _pass(observation, starts, weights)
    out[:] = scale * outputs
    if hidden.size:
        hidden[:, 0], hidden[:, 1] = lower, upper


def backward(
    observation: Array, starts: Array, weights: Any, hidden: Array, gradient: Array, results: Any
) -> None:
    features = _pass(observation, starts, weights)[0]
    slopes = _slopes(features, hidden[:, 0], hidden[:, 1], weights, gradient)
    for result, slope in zip(results, slopes, strict=True):
        result[:] = slope


def adam(weight: Array, gradient: Array, moments: Array, step: int, rate: float) -> None:
    mean, square = moments
    mean[:], square[:] = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
    weight -= rate * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)


def fit(observation: Array, chosen: Array, target: Array, *rest: Any) -> None:
    starts, weights, scale, moments, step, rate, losses = rest
    seeds, minibatches, rows = chosen.shape
    for index in range(minibatches):
        features, lower, upper, outputs = _pass(observation[:, index], starts, weights)
        picked = chosen[:, index, :, None] == np.arange(outputs.shape[-1])
        error = picked * (outputs - target[:, index, :, None] / scale)
        losses[:, index] = (error**2).sum((1, 2)) / rows
        slopes = _slopes(features, lower, upper, weights, 2 * error / rows)
        for weight, slope, own in zip(weights, slopes, moments, strict=True):
            adam(weight.reshape(seeds, -1), slope.reshape(seeds, -1), own, step + index + 1, rate)


def learn(slots: Array, at_once: int, replay: Any, frozen: Any, *rest: Any) -> None:
    starts, weights, scale, moments, step, rate, losses = rest
    for top in range(0, slots.shape[1], at_once):
        part = np.s_[:, top : top + at_once]
        seen, action, reward, discount, following, legal = (field[slots[part]] for field in replay)
        following = following.reshape(len(slots), -1, following.shape[-1])
        online, target = (
            scale * _pass(following, starts, each)[3].reshape(legal.shape)
            for each in (weights, frozen)
        )
        best = np.where(legal, online, -np.inf).argmax(-1, keepdims=True)
        goal = reward + discount * np.take_along_axis(target, best, -1)[..., 0]
        fit(seen, action, goal, starts, weights, scale, moments, step + top, rate, losses[part])


def write_choices(
    out: Array, q: Array, legal: Array, draws: Array, epsilon: float, *memory: Any
) -> None:
    positions, worlds, steps, visits, penalty = memory
    if penalty:
        visits[worlds, positions[:, 1], positions[:, 0]] += 1
        x, y = (positions[:, None] + steps + 1).T
        q -= penalty * np.pad(visits, ((0, 0), (1, 1), (1, 1)))[worlds, y, x].T
    skipped = np.floor(draws / epsilon * legal.sum(1))
    at_random = (legal.cumsum(1) > skipped[:, None]).argmax(1)
    out.flat[:] = np.where(draws < epsilon, at_random, np.where(legal, q, -np.inf).argmax(1))


def write_transitions(out: Any, steps: Steps, reward: Array, discount: float, span: int) -> None:
    (rounds, worlds), seeds = reward.shape, len(out[0])
    first, world = np.indices(reward.shape)
    last, total = first.copy(), reward.astype(float)
    for later in range(1, span):
        goes_on = (last + 1 < rounds) & (steps.ended[last, world] == 0)
        last += goes_on
        total += goes_on * discount**later * reward[last, world]
    weight = np.where(steps.terminated[last, world], 0, discount ** (last - first + 1))
    following = steps.next_observation[last, world], steps.next_legal[last, world]
    columns = steps.observation, steps.action, total, weight, *following
    for field, column in zip(out, columns, strict=True):
        by_seed = column.reshape(rounds, seeds, worlds // seeds, -1).swapaxes(0, 1)
        field[:] = by_seed.reshape(field.shape)
