"""Independent agents that are not scripts: a network, a user's code, or chance."""

from collections.abc import Collection

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.spec import EnvSpec
from sonder_envs.vector_env import Actor, Turn
from sonder_policies.actors.functions import NO_MEMORY, code_actor
from sonder_policies.problem import FrozenNetwork, Problem


class RandomActor:
    memory = NO_MEMORY

    def act(self, turn: Turn) -> Array:
        counts = turn.legal.cumsum(-1)
        return (counts > turn.draws[:, None] * counts[:, -1:]).argmax(-1).astype(np.int8)


def make_actor(policy: str, network: FrozenNetwork | None, task: EnvSpec, worlds: int) -> Actor:
    if network is None:
        return RandomActor() if policy == "random" else code_actor(policy, task)
    # A mistake in a user's function is answered without torch.
    from sonder_policies.actors.networks import network_actor

    return network_actor(network, task, worlds)


def frozen_actors(problem: Problem, worlds: int, without: Collection[int] = ()) -> dict[int, Actor]:
    """By seat, for each policy that does not come with the environment."""
    return {
        seat: make_actor(problem.policies[name], problem.frozen.get(name), problem.task, worlds)
        for seat, name in enumerate(problem.task.agents)
        if name in problem.policies and seat not in without
    }
