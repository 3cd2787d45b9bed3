"""What an agent might value: the environment's own events, and those that its view shows."""

import numpy as np

from sonder_envs.arrays import Array, Rows
from sonder_envs.errors import InputError
from sonder_envs.rollout import Rollout, Sample
from sonder_envs.spec import EnvSpec, Grid

COMPANY, MOVING = "company", "(moving)"
MOST_ENTRIES = 16


def event_names(task: EnvSpec) -> list[str]:
    view, named = task.observation, task.named_events
    if isinstance(view, Grid):
        cells = [] if named else [view.kinds[kind] for kind in _things(view)]
        return [*named, *cells, *_derived(task)]
    if not named and view.size > MOST_ENTRIES + 1:
        raise InputError(
            f"it reports no events, and an observation has over {MOST_ENTRIES} entries to value; "
            'say what happens to an agent in its info["events"]'
        )
    return named or [f"entry {index}" for index in range(view.size)]


def valued_transitions(rollout: Rollout, seat: int) -> Sample:
    """The seat's transitions, with a column of `amounts` for each of `event_names`."""
    (rows, kept), view = rollout.transitions(seat), rollout.task.observation
    rows.pop("reward", None)
    named = rows.get("amounts")
    if isinstance(view, Grid):
        columns = _on_a_grid(rollout.task, rows)
        rows["amounts"] = np.concatenate(
            [*([] if named is None else [named]), columns], -1, dtype="f4"
        )
    elif named is None:
        rows["amounts"] = rows["next_observation"]
    return rows, kept


def _on_a_grid(task: EnvSpec, rows: Rows) -> Array:
    grid, cells = task.grid, not task.named_events
    offsets = np.array([y * grid.columns + x for x, y in grid.steps])[rows["action"]]
    ahead = np.take_along_axis(rows["observation"], grid.centre + offsets[..., None], -1)[..., 0]
    columns = [(ahead == kind) & (offsets != 0) for kind in _things(grid)] if cells else []
    if COMPANY in _derived(task):
        around = [y * grid.columns + x for y in (-1, 0, 1) for x in (-1, 0, 1)]
        # Without positions, the centre shows the viewer itself.
        near = [grid.centre + offset for offset in around if offset or grid.positions]
        columns.append((rows["next_observation"][..., near] == grid.fixed_kinds[-1]).any(-1))
    allowed = np.take_along_axis(rows["legal"], rows["action"][..., None].astype(int), -1)[..., 0]
    blocked = np.isin(
        ahead, grid.fixed_kinds[1:-1] if _shows_agents(grid) else grid.fixed_kinds[1:]
    )
    return np.stack([*columns, (offsets != 0) & allowed & ~blocked], -1)


def _derived(task: EnvSpec) -> list[str]:
    is_new = _shows_agents(task.grid) and COMPANY not in (*task.named_events, *task.grid.kinds)
    return [COMPANY, MOVING] if is_new else [MOVING]


def _things(grid: Grid) -> list[int]:
    return [kind for kind in range(len(grid.kinds)) if kind not in grid.fixed_kinds]


def _shows_agents(grid: Grid) -> bool:
    return len(grid.fixed_kinds) > 2
