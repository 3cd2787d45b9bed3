"""What an agent might value: the environment's own events, and those that its view shows."""

import numpy as np

from sonder_envs.arrays import Array, Rows
from sonder_envs.errors import InputError
from sonder_envs.rollout import Rollout, Sample
from sonder_envs.spec import EnvSpec, Grid

COMPANY = "company"
MOST_ENTRIES = 16


def event_names(task: EnvSpec) -> list[str]:
    view, named = task.observation, task.named_events
    if isinstance(view, Grid):
        cells = [] if named else [view.kinds[kind] for kind in _things(view)]
        return [*named, *cells, *[COMPANY] * _shows_company(task)]
    if not named and view.size > MOST_ENTRIES + 1:
        raise InputError(
            f"it reports no events, and an observation has over {MOST_ENTRIES} entries to value; "
            'say what happens to an agent in its info["events"]'
        )
    return named or [f"entry {index}" for index in range(view.size)]


def valued_transitions(rollout: Rollout, seat: int) -> Sample:
    """The seat's transitions, with a column of `amounts` for each of `event_names`."""
    (rows, kept), task = rollout.transitions(seat), rollout.task
    rows.pop("reward", None)
    if not isinstance(grid := task.observation, Grid):
        return {"amounts": rows["next_observation"]} | rows, kept
    columns = [rows["amounts"]] if task.named_events else []
    if not task.named_events:
        action = rows["action"][..., None]
        entered = np.take_along_axis(_ahead(grid, rows["observation"]), action, -1)
        columns.append((entered == _things(grid)) & np.any(grid.steps, 1)[action])
    if _shows_company(task):
        around = [y * grid.columns + x for y in (-1, 0, 1) for x in (-1, 0, 1)]
        # Without positions, the centre shows the viewer itself.
        near = [grid.centre + offset for offset in around if offset or grid.positions]
        cells = rows["next_observation"][..., near]
        columns.append((cells == grid.fixed_kinds[-1]).any(-1, keepdims=True))
    return rows | {"amounts": np.concatenate(columns, -1, dtype=np.float32)}, kept


def ways_to_go(task: EnvSpec, rows: Rows) -> Array:
    """The actions among which a decision is judged. On a grid, those are the ones that lead
    somewhere: how often an agent waits is a habit, which rewards would explain falsely."""
    if not isinstance(grid := task.observation, Grid):
        return rows["legal"]
    walls = [kind for kind in grid.fixed_kinds[1:] if kind not in _agents(grid)]
    is_open = ~np.isin(_ahead(grid, rows["observation"]), walls)
    return rows["legal"] & np.any(grid.steps, 1) & is_open


def _ahead(grid: Grid, observation: Array) -> Array:
    """The kind of cell that each action leads to: [..., actions]."""
    return observation[..., [grid.centre + y * grid.columns + x for x, y in grid.steps]]


def _things(grid: Grid) -> list[int]:
    return [kind for kind in range(len(grid.kinds)) if kind not in grid.fixed_kinds]


def _agents(grid: Grid) -> list[int]:
    return grid.fixed_kinds[2:][-1:]


def _shows_company(task: EnvSpec) -> bool:
    return bool(_agents(task.grid)) and COMPANY not in (*task.named_events, *task.grid.kinds)
