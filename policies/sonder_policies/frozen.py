"""Independent agents that are not scripts: a network, a user's code, or chance."""

import numpy as np

from sonder_envs.task import Array, Player, Task, Turn
from sonder_policies.function_players import NO_MEMORY, code_player
from sonder_policies.problem import FrozenNetwork


class RandomPlayer:
    memory = NO_MEMORY

    def act(self, turn: Turn) -> Array:
        counts = turn.legal.cumsum(-1)
        return (counts > turn.draws[:, None] * counts[:, -1:]).argmax(-1).astype(np.int8)


def make_player(policy: str, network: FrozenNetwork | None, task: Task, worlds: int) -> Player:
    if network is None:
        return RandomPlayer() if policy == "random" else code_player(policy, task)
    # A mistake in a user's function is answered without torch.
    from sonder_policies.network_players import network_player

    return network_player(network, task, worlds)
