"""SocialJax's side of `dilemmas.py`, which runs this file with a Python that has JAX.

It answers pickled calls on its standard input. Maps go both ways in SocialJax's own numbers, with
places as (row, column, heading).
"""

import importlib
import os
import pickle
import sys
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

CHECKOUT = Path(sys.argv[1])
GAMES = {
    "coins": ("coin_game", "coins"),
    "harvest": ("harvest_common_open", "harvest_open"),
    "clean-up": ("clean_up", "cleanup"),
}
SPEED_WORLDS, SPEED_ROUNDS = (32, 256), 16
# Its own settings, but a rollout of one minibatch, which has its usual 512 rounds.
PPO = {"NUM_ENVS": 32, "NUM_STEPS": 16, "NUM_MINIBATCHES": 1, "TOTAL_TIMESTEPS": 512}


def make(name):
    return importlib.import_module("socialjax").make(GAMES[name][0], shared_rewards=False)


def keys(seed, count):
    return jax.random.split(jax.random.PRNGKey(seed), count)


def plain(name, state, rewards):
    """With sharing off, SocialJax multiplies each reward by the number of agents."""
    places, grid = np.array(state.agent_locs), np.array(state.grid)
    if hasattr(state, "potential_dirt_and_dirt_locs"):
        rows, columns = np.moveaxis(np.array(state.potential_dirt_and_dirt_locs), -1, 0)
        worlds = np.arange(len(grid))[:, None]
        grid[worlds, rows, columns] = state.potential_dirt_and_dirt_label
    zapped = (np.array(state.reborn_locs) != places).any(-1) & (name != "coins")
    paid = np.array(rewards) / places.shape[1]
    return {"grid": grid, "places": places, "zapped": zapped, "rewards": paid}


def step_from(name, grid, places, actions):
    """One round from each position, in which nothing grows or gets dirty."""
    env, count = make(name), len(grid)
    state = jax.vmap(env.reset)(keys(0, count))[1]
    worlds, grid = np.arange(count)[:, None], grid.astype(np.int16)
    if name == "clean-up":
        rows, columns = np.moveaxis(np.array(state.potential_dirt_and_dirt_locs), -1, 0)
        state = state.replace(potential_dirt_and_dirt_label=grid[worlds, rows, columns])
    grid[worlds, places[..., 0], places[..., 1]] = env._agents
    places = places.astype(np.int16)
    state = state.replace(grid=grid, agent_locs=places, reborn_locs=places)
    module = sys.modules[type(env).__module__]
    with ExitStack() as stack:
        # No draw is below any chance, and a zapped agent's next place is never its present one.
        stack.enter_context(mock.patch("jax.random.uniform", lambda key, shape: jnp.ones(shape)))
        moved = mock.patch.object(
            module, "resolve_respawn", lambda key, at, hit, starts: at + hit[:, None], create=True
        )
        stack.enter_context(moved)
        seen, state, rewards, *_ = jax.jit(jax.vmap(env.step_env))(keys(1, count), state, actions)
    # A cell has a channel for each kind but floor, then one for the viewer and one for any other.
    kinds = len(module.Items)
    seen = np.array(seen[..., : kinds + 1], np.int8)
    is_agent = seen[..., kinds - 1 :].any(-1)
    shown = np.where(is_agent, kinds, (seen[..., : kinds - 1] * np.arange(1, kinds)).sum(-1))
    return plain(name, state, rewards) | {"views": shown}


@cache
def batched(name):
    env = make(name)
    return jax.jit(jax.vmap(env.reset)), jax.jit(lambda *a: jax.vmap(env.step_env)(*a)[1:3])


playing = {}


def begin(name, count, seed):
    state = batched(name)[0](keys(seed, count))[1]
    playing.update(name=name, state=state, key=jax.random.PRNGKey(seed + 1))
    return plain(name, state, np.zeros(state.agent_locs.shape[:2]))


def advance(actions):
    playing["key"], key = jax.random.split(playing["key"])
    step = batched(playing["name"])[1]
    playing["state"], rewards = step(jax.random.split(key, len(actions)), playing["state"], actions)
    return plain(playing["name"], playing["state"], rewards)


def per_second(call, rounds, seconds, clock=time.process_time):
    calls, start = 0, clock()
    while (elapsed := clock() - start) < seconds:
        jax.block_until_ready(call())
        calls += 1
    return calls * rounds / elapsed


def speed(name, seconds):
    """Rounds a CPU second through `step`, as in its trainers, with the best number of worlds."""
    env = make(name)

    def one_round(carry, given):
        return jax.vmap(env.step)(given[0], carry[1], given[1])[:2], None

    def with_worlds(count):
        shape = (SPEED_ROUNDS, count, env.num_agents)
        actions = jax.random.randint(jax.random.PRNGKey(0), shape, 0, env.num_actions)
        given = keys(1, SPEED_ROUNDS * count).reshape(SPEED_ROUNDS, count, -1), actions
        arguments = jax.vmap(env.reset)(keys(2, count)), given
        play = jax.jit(lambda *a: jax.lax.scan(one_round, *a)[0]).lower(*arguments).compile()
        return per_second(lambda: play(*arguments), SPEED_ROUNDS * count, seconds)

    return max(map(with_worlds, SPEED_WORLDS))


def backend():
    return jax.default_backend()


def ppo_speed(name, seconds, sizes=PPO, clock=time.process_time):
    """Rounds a second of its independent PPO, once compiled."""
    import hydra
    import wandb
    from omegaconf import OmegaConf

    script = f"ippo_cnn_{GAMES[name][1]}"
    with hydra.initialize_config_dir(str(CHECKOUT / "algorithms/IPPO/config"), version_base=None):
        config = OmegaConf.to_container(hydra.compose(script)) | sizes
    wandb.init(mode="disabled")
    train = importlib.import_module(f"algorithms.IPPO.{script}").make_train(config)
    compiled = jax.jit(train).lower(key := jax.random.PRNGKey(0)).compile()
    return per_second(lambda: compiled(key), sizes["TOTAL_TIMESTEPS"], seconds, clock)


if __name__ == "__main__":
    sys.path.insert(0, str(CHECKOUT))
    # Whatever SocialJax prints must stay out of the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek(1):
        function, *arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(globals()[function](*arguments), answers)
        answers.flush()
