"""PPO in PureJaxRL's style, for `learners.py`: a rollout and its epochs are one compiled scan.

It has Sonder's network, worlds and minibatches, and no game: its features are there already.
"""

import itertools

import jax
import jax.numpy as jnp
import optax


def heads(layers, features):
    for weight, bias in layers[:-1]:
        features = jax.nn.relu(features @ weight + bias)
    out = features @ layers[-1][0] + layers[-1][1]
    return jax.nn.log_softmax(out[:, :-1]), out[:, -1]


def at(logs, action):
    return jnp.take_along_axis(logs, action[:, None], 1)[:, 0]


def loss(layers, seen, action, log_chance, advantage, target):
    logs, value = heads(layers, seen)
    ratio = jnp.exp(at(logs, action) - log_chance)
    gain = jnp.minimum(ratio * advantage, ratio.clip(0.8, 1.2) * advantage)
    entropy = -(jnp.exp(logs) * logs).sum(1)
    return (0.5 * (value - target) ** 2 - gain - 0.01 * entropy).mean()


def advantages(rewards, values):
    def back(later, error):
        return (total := error + 0.99 * 0.95 * later), total

    errors = rewards + 0.99 * jnp.roll(values, -1, 0) - values
    return jax.lax.scan(back, jnp.zeros_like(values[0]), errors, reverse=True)[1]


def build(features, actions, settings):
    """A function that takes a rollout with its updates. `features` is [rounds, worlds, size]."""
    optimizer, key = optax.adam(settings.learning_rate), jax.random.key(0)
    shapes = itertools.pairwise([features.shape[2], settings.hidden, settings.hidden, actions + 1])
    layers = [(jax.random.normal(key, (i, o)) / i**0.5, jnp.zeros(o)) for i, o in shapes]

    @jax.jit
    def advance(layers, moments, key, features):
        def act(_, given):
            logs, value = heads(layers, given[0])
            action = jax.random.categorical(given[1], logs)
            return None, (action, at(logs, action), value)

        def step(state, chosen):
            slopes = jax.grad(loss)(state[0], *(column[chosen] for column in rows))
            moves, moments = optimizer.update(slopes, state[1])
            return (optax.apply_updates(state[0], moves), moments), None

        key, paying, *shuffling = jax.random.split(key, 2 + settings.epochs)
        keys = jax.random.split(key, len(features))
        action, log_chance, value = jax.lax.scan(act, None, (features, keys))[1]
        lead = advantages(jax.random.normal(paying, value.shape), value)
        columns = features, action, log_chance, (lead - lead.mean()) / lead.std(), lead + value
        rows = [column.reshape(value.size, *column.shape[2:]) for column in columns]
        order = jnp.stack([jax.random.permutation(each, value.size) for each in shuffling])
        order = order.reshape(settings.epochs * settings.minibatches, -1)
        return *jax.lax.scan(step, (layers, moments), order)[0], key, features

    state = [layers, optimizer.init(layers), key, jnp.asarray(features)]

    def rollout():
        state[:] = jax.block_until_ready(advance(*state))

    return rollout
