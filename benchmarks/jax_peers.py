"""Agent steps per CPU second of the JAX grid worlds, as one line of JSON for each.

`environments.py` runs this file with the Python of an environment that has the peers. Each is
vmapped, scanned and compiled. Actions and keys are drawn beforehand, and only the latest
observations are kept.
"""

import json
import sys
import time
from functools import partial

import jax

WORLDS = (256, 2048)
STEPS = 64


def xland(name):
    import xminigrid
    from xminigrid.wrappers import GymAutoResetWrapper

    env, params = xminigrid.make(name)
    env = GymAutoResetWrapper(env)

    def step(carry, key, actions):
        return env.step(params, carry, actions[0])

    return partial(env.reset, params), step, 1, env.num_actions(params)


def jaxmarl(name):
    import jaxmarl

    env = jaxmarl.make(name)

    def step(carry, key, actions):
        return env.step(key, carry[1], dict(zip(env.agents, actions, strict=True)))[:4]

    def reset(key):
        return step(env.reset(key), key, jax.numpy.zeros(len(env.agents), int))

    return reset, step, len(env.agents), env.action_space(env.agents[0]).n


def cogrid(name):
    from cogrid.envs import registry

    env = registry.make(name, backend="jax")
    env.reset(seed=0)
    agents = env.possible_agents

    def step(carry, key, actions):
        return env.jax_step(key, carry[1], dict(enumerate(actions)))[:5]

    def reset(key):
        return step(env.jax_reset(key), key, jax.numpy.zeros(len(agents), int))

    return reset, step, len(agents), env.action_space(agents[0]).n


PEERS = {
    "XLand-MiniGrid, Empty-8x8": partial(xland, "MiniGrid-Empty-8x8"),
    "XLand-MiniGrid, R1-9x9": partial(xland, "XLand-MiniGrid-R1-9x9"),
    "JaxMARL, Coin Game": partial(jaxmarl, "coin_game"),
    "JaxMARL, Overcooked": partial(jaxmarl, "overcooked"),
    "CoGrid, Overcooked": partial(cogrid, "Overcooked-CrampedRoom-V0"),
}


def steps_per_second(reset, step, agents, choices, worlds, seconds):
    keys = jax.random.split(jax.random.key(0), (STEPS, worlds))
    actions = jax.random.randint(jax.random.key(1), (STEPS, worlds, agents), 0, choices)

    @jax.jit
    def play(carry, keys, actions):
        return jax.lax.scan(lambda c, x: (jax.vmap(step)(c, *x), None), carry, (keys, actions))[0]

    carry = jax.jit(jax.vmap(reset))(keys[0])
    # The second call compiles again where a step changes an array's weak type.
    for _ in range(2):
        carry = jax.block_until_ready(play(carry, keys, actions))
    calls, start = 0, time.process_time()
    while (elapsed := time.process_time() - start) < seconds:
        carry, calls = jax.block_until_ready(play(carry, keys, actions)), calls + 1
    return calls * STEPS * worlds * agents / elapsed


if __name__ == "__main__":
    for name, build in PEERS.items():
        peer = build()
        best = max(steps_per_second(*peer, worlds, float(sys.argv[1])) for worlds in WORLDS)
        print(json.dumps({name: best}), flush=True)
