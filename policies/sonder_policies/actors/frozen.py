"""Independent agents that are not scripts: a network, a user's code, or chance."""

from collections.abc import Collection, Mapping
from typing import Any

from sonder_envs.arrays import action_type
from sonder_envs.errors import InputError
from sonder_envs.games.symbols import SCRIPTS
from sonder_envs.plugins import GREEDY, file_in, load_object, untagged
from sonder_envs.spec import EnvSpec
from sonder_envs.vector_env import Actor, Turn
from sonder_policies.actors.controls import NO_MEMORY
from sonder_policies.actors.functions import code_actor
from sonder_policies.problem import FrozenNetwork, Problem

# It imports Ray, which the actors themselves never do.
CHECKPOINT_ACTOR = "sonder_policies.rllib.checkpoint_actor:CheckpointActor"


class RandomActor:
    memory = NO_MEMORY

    def act(self, turn: Turn) -> Any:
        if (controls := getattr(turn, "controls", None)) and not controls.is_numbered:
            return [controls.at_random(draw) for draw in turn.draws]
        counts = turn.legal.cumsum(-1)
        actions = (counts > turn.draws[:, None] * counts[:, -1:]).argmax(-1)
        return actions.astype(action_type(counts.shape[1]))


def make_actor(policy: str, network: FrozenNetwork | None, task: EnvSpec, worlds: int) -> Actor:
    if network is None and policy != "random" and policy in SCRIPTS:
        from sonder_envs.games.worlds import ScriptActor

        return ScriptActor(policy)
    if network is None:
        return RandomActor() if policy == "random" else _own_actor(policy, task)
    # A mistake in a user's function is answered without torch.
    from sonder_policies.actors.networks import network_actor

    return network_actor(network, task, worlds)


def is_baselines_model(code: Any) -> bool:
    return hasattr(code, "predict") and hasattr(code, "observation_space")


def _own_actor(policy: str, task: EnvSpec) -> Actor:
    samples, policy = not policy.startswith(GREEDY), policy.removeprefix(GREEDY)
    path = file_in(policy)
    if path and not path.exists():
        raise InputError(f"{path} is gone, and the run holds no copy of it")
    if path and path.is_dir():
        return load_object(CHECKPOINT_ACTOR)(path, task, samples)
    code = None if path else load_object(policy)
    if not (path or is_baselines_model(code)):
        return code_actor(policy, code, task)
    from sonder_policies.actors.baselines_models import load_model
    from sonder_policies.actors.stable_baselines import BaselinesActor

    return BaselinesActor(untagged(policy), load_model(path) if path else code, task, samples)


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
        seat: make_actor(problem.played(name), problem.frozen.get(name), problem.task, worlds)
        for seat, name in enumerate(problem.task.agents)
        if name in problem.policies and seat not in without
    }
