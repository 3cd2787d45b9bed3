"""Independent agents that are not scripts: a network, a user's code, or chance."""

from collections.abc import Collection, Mapping

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.games.symbols import SCRIPTS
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
    if network is None and policy != "random" and policy in SCRIPTS:
        from sonder_envs.games.worlds import ScriptActor

        return ScriptActor(policy)
    if network is None:
        return RandomActor() if policy == "random" else code_actor(policy, task)
    # A mistake in a user's function is answered without torch.
    from sonder_policies.actors.networks import network_actor

    return network_actor(network, task, worlds)


def given_actors(
    task: EnvSpec, policies: Mapping[str, str], networks: Mapping[str, FrozenNetwork], worlds: int
) -> dict[int, Actor]:
    """By seat, from policies and their networks by agent."""
    return {
        task.agents.index(name): make_actor(policy, networks.get(name), task, worlds)
        for name, policy in policies.items()
    }


def frozen_actors(problem: Problem, worlds: int, without: Collection[int] = ()) -> dict[int, Actor]:
    """By seat, for each policy that does not come with the environment."""
    return {
        seat: make_actor(problem.policies[name], problem.frozen.get(name), problem.task, worlds)
        for seat, name in enumerate(problem.task.agents)
        if name in problem.policies and seat not in without
    }
