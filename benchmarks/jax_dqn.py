"""Rounds per second of a vmapped, scanned double DQN in JAX, acting and updating with no game.

`gpu.py` runs it as `jax_dqn.py SEEDS ROLLOUTS SIZE...`. It has Sonder's default sizes.
Like Sonder's kernels, it keeps its weights in float32 and multiplies in bfloat16.
"""

import itertools
import os
import sys
import time

# Otherwise JAX takes most of the GPU's memory, which it shares with the caller.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import jax.numpy as jnp
import numpy as np

SEEDS, ROLLOUTS, *SIZES = map(int, sys.argv[1:])
WORLDS, ROLLOUT, BATCH, REPLAY, HIDDEN, ACTIONS = 64, 16, 256, 131_072, 128, 5
ENTRY = np.repeat(np.arange(len(SIZES)), SIZES)
VALUE = np.concatenate([np.arange(size) for size in SIZES]).astype(np.uint8)


def q_values(layers, observation):
    layers = jax.tree.map(lambda each: each.astype(jnp.bfloat16), layers)
    values = (observation[:, ENTRY] == VALUE).astype(jnp.bfloat16)
    for weight, bias in layers[:-1]:
        values = jax.nn.relu(values @ weight + bias)
    return (values @ layers[-1][0] + layers[-1][1]).astype(jnp.float32)


def value_of(q, action):
    return jnp.take_along_axis(q, action[:, None], 1)[:, 0]


def start(key):
    shapes = itertools.pairwise([sum(SIZES), HIDDEN, HIDDEN, ACTIONS])
    layers = [(jax.random.normal(key, (i, o)) / i**0.5, jnp.zeros(o)) for i, o in shapes]
    zeros = jax.tree.map(jnp.zeros_like, layers)
    views = jax.random.randint(key, (REPLAY, len(SIZES)), 0, 2).astype(jnp.uint8)
    return (layers, zeros, zeros), views


def rollout(state, views, key):
    target = state[0]

    def loss(layers, rows):
        following = views[(rows + 1) % REPLAY]
        best = q_values(layers, following).argmax(1)
        goal = jax.lax.stop_gradient(1 + 0.9 * value_of(q_values(target, following), best))
        return jnp.square(value_of(q_values(layers, views[rows]), rows % ACTIONS) - goal).mean()

    def step(state, rows):
        layers, mean, square = state
        actions = q_values(layers, views[rows[:WORLDS]]).argmax(1)
        slope = jax.grad(loss)(layers, rows)
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, slope)
        square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, slope)
        move = jax.tree.map(lambda m, s: 2e-3 * m / (jnp.sqrt(s) + 1e-8), mean, square)
        return (jax.tree.map(jnp.subtract, layers, move), mean, square), actions

    return jax.lax.scan(step, state, jax.random.randint(key, (ROLLOUT, BATCH), 0, REPLAY))


keys = jax.random.split(jax.random.key(0), (ROLLOUTS + 1, SEEDS))
state, views = jax.jit(jax.vmap(start))(keys[0])
advance = jax.jit(jax.vmap(rollout), donate_argnums=0)
state, _ = jax.block_until_ready(advance(state, views, keys[0]))
keys = list(keys)
began = time.perf_counter()
for key in keys[1:]:
    state, _ = advance(state, views, key)
jax.block_until_ready(state)
print(jax.default_backend(), ROLLOUTS * SEEDS * ROLLOUT * WORLDS / (time.perf_counter() - began))
