"""The figures that judge all of a game's agents together."""

from sonder_envs.arrays import Array, library_of
from sonder_envs.spec import EnvSpec


def equality(returns: Array) -> Array:
    """[..., agents] -> [...]: `1 - sum |Ri - Rj| / (2 n sum |Ri|)`, and 1 where all are 0.

    Without negative returns that is 1 less the Gini coefficient. With them it stays in 0..1.
    """
    gaps = abs(returns[..., None] - returns[..., None, :]).sum((-2, -1))
    size = 2 * returns.shape[-1] * abs(returns).sum(-1)
    return 1 - gaps / library_of(size).where(size > 0, size, 1)


def add_team_outcomes(task: EnvSpec, outcomes: Array) -> Array:
    """[episodes, outcomes], with the last two columns filled from the agents' returns."""
    first = task.outcomes.index("rounds") + 1
    returns = outcomes[:, first : first + len(task.agents)]
    return library_of(outcomes).column_stack([outcomes[:, :-2], returns.sum(-1), equality(returns)])
