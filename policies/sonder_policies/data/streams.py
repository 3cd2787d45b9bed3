"""Several seats' transitions as the `Steps` of more worlds, which any learner takes."""

from collections.abc import Sequence

import numpy as np

from sonder_envs.arrays import Array, library_of
from sonder_envs.rollout import Rollout, Steps

COPIED = ("observation", "legal", "action", "next_observation", "next_legal", "terminated")


def steps_of(
    rollout: Rollout, seats: Sequence[int], reward: Array, seeds: int, chosen: Array | None = None
) -> Steps:
    """A column for each world and seat, or for each that is `chosen` [worlds, seats].

    `reward` is shaped [rows, worlds, seats]. Every seed must have as many columns.
    """
    moves, ended = rollout.moves, rollout.steps.ended
    slots = len(reward) // len(ended)
    is_all = len(seats) == moves.action.shape[2]

    def columns(array: Array) -> Array:
        return (
            array.reshape(len(array), -1, *array.shape[3:]) if chosen is None else array[:, chosen]
        )

    fields = {name: getattr(moves, name) for name in COPIED}
    fields = {name: columns(each if is_all else each[:, :, seats]) for name, each in fields.items()}
    fields["reward"] = columns(reward)
    library = library_of(ended)
    over = library.zeros(reward.shape, dtype=library.bool, device=ended.device)
    over[slots - 1 :: slots] = ended[..., None]
    fields["ended"] = columns(over) | fields["terminated"]
    if slots > 1 or (fields["action"] < 0).any():
        fields = _without_gaps(fields, len(ended), seeds)
    if library is np:
        fields = {name: np.ascontiguousarray(array) for name, array in fields.items()}
    outcome = library.zeros((*fields["ended"].shape, 0), device=ended.device)
    return Steps(**fields, outcome=outcome)


def _without_gaps(fields: dict[str, Array], rounds: int, seeds: int) -> dict[str, Array]:
    """For seats that miss rounds. Each seed's transitions are laid end to end, and cut into columns
    of `rounds` again. The first of them are used twice to fill up, and any over are left out."""
    is_move, episode = fields["action"] >= 0, fields["ended"].cumsum(0) - fields["ended"]
    width = is_move.shape[1] // seeds
    places = []
    for first in range(0, is_move.shape[1], width):
        column, row = np.nonzero(is_move[:, first : first + width].T)
        found = np.stack([row, first + column], 1) if len(row) else np.array([[0, first]])
        places.append(found[np.arange(rounds * width) % len(found)].reshape(width, rounds, 2))
    row, column = np.concatenate(places).T
    packed = {name: array[row, column] for name, array in fields.items()}
    goes_on = (np.diff(column, axis=0) == 0) & (np.diff(row, axis=0) > 0)
    packed["ended"][:-1] |= ~(goes_on & (np.diff(episode[row, column], axis=0) == 0))
    # A seed whose seats made no move at all gets steps with one action, which teach nothing.
    none = packed["action"] < 0
    packed["action"][none], packed["reward"][none], packed["terminated"][none] = 0, 0, True
    packed["legal"][none] = packed["next_legal"][none] = np.arange(packed["legal"].shape[2]) == 0
    return packed
