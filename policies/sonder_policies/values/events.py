"""What an agent might value: the environment's own events, and those that its view shows."""

import numpy as np

from sonder_envs.arrays import Array, Rows, float_columns
from sonder_envs.errors import InputError
from sonder_envs.rollout import Rollout, Sample
from sonder_envs.spec import EnvSpec, Grid

COMPANY, TAKEN = "company", "another taking "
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


def values_entries(task: EnvSpec) -> bool:
    """Whether the events are a vector's entries. One that never varies is then a network's bias."""
    return not task.named_events and not isinstance(task.observation, Grid)


def felt_names(task: EnvSpec) -> list[str]:
    """The `event_names` where there are any, and then what only others can do to the agent."""
    if not values_entries(task):
        return event_names(task) + [TAKEN + task.grid.kinds[kind] for kind in _takeable(task)]
    return event_names(task) if task.observation.entries <= MOST_ENTRIES + 1 else []


def felt_amounts(rollout: Rollout, seat: int) -> tuple[Array, Array]:
    """[rows, worlds, felt_names] in the rows of `decisions`, and where the seat took part."""
    task = rollout.task
    if task.named_events:
        amounts, present = (each[:, :, 0] for each in rollout.event_amounts([seat]))
        if isinstance(task.observation, Grid) and _shows_company(task):
            # A game has no view after a rollout's last move, so this one comes a round late.
            near = _in_company(task.grid, rollout.decisions(seat)[0]["observation"])
            amounts = float_columns([amounts, near])
        return amounts, present
    rows, kept = valued_transitions(rollout, seat)
    columns = [rows["amounts"][..., : len(felt_names(task))]]
    if kinds := _takeable(task):
        columns.append(_taken(task.grid, rows, kinds))
    return float_columns(columns), kept


def valued_transitions(rollout: Rollout, seat: int) -> Sample:
    """The seat's transitions, with a column of `amounts` for each of `event_names`."""
    (rows, kept), task = rollout.transitions(seat), rollout.task
    rows.pop("reward", None)
    if not isinstance(grid := task.observation, Grid):
        return {"amounts": rows["next_observation"]} | rows, kept
    columns = [rows["amounts"]] if task.named_events else []
    if not task.named_events:
        action = rows["action"][..., None]
        entered = np.take_along_axis(kinds_ahead(grid, rows["observation"]), action, -1)
        columns.append((entered == _things(grid)) & np.any(grid.steps, 1)[action])
    if _shows_company(task):
        columns.append(_in_company(grid, rows["next_observation"]))
    return rows | {"amounts": float_columns(columns)}, kept


def ways_to_go(task: EnvSpec, rows: Rows) -> Array:
    """The actions among which a decision is judged. On a grid, those are the ones that lead
    somewhere: how often an agent waits is a habit, which rewards would explain falsely."""
    if not isinstance(grid := task.observation, Grid):
        return rows["legal"]
    is_open = ~np.isin(kinds_ahead(grid, rows["observation"]), _walls(grid))
    return rows["legal"] & np.any(grid.steps, 1) & is_open


def _in_company(grid: Grid, observation: Array) -> Array:
    around = [y * grid.columns + x for y in (-1, 0, 1) for x in (-1, 0, 1)]
    # Without positions, the centre shows the viewer itself.
    near = [grid.centre + offset for offset in around if offset or grid.positions]
    return (observation[..., near] == grid.fixed_kinds[-1]).any(-1, keepdims=True)


def _taken(grid: Grid, rows: Rows, kinds: list[int]) -> Array:
    """Whether another agent now stands where the viewer saw each kind: [..., kinds]."""
    before, action = rows["observation"], rows["action"]
    ahead = np.take_along_axis(kinds_ahead(grid, before), action[..., None], -1)
    down, across = np.divmod(np.arange(grid.cells), grid.columns)
    step = np.array(grid.steps)[action] * ~np.isin(ahead, _walls(grid))
    down, across = down + step[..., 1:], across + step[..., :1]
    shown = (down >= 0) & (down < grid.rows) & (across >= 0) & (across < grid.columns)
    was = np.take_along_axis(before, (down * grid.columns + across) * shown, -1)
    entered = shown & (rows["next_observation"][..., : grid.cells] == grid.fixed_kinds[-1])
    entered[..., grid.centre] = False
    return np.stack([(entered & (was == kind)).any(-1) for kind in kinds], -1)


def _takeable(task: EnvSpec) -> list[int]:
    grid = task.observation
    shown = isinstance(grid, Grid) and not task.named_events and _agents(grid)
    return _things(task.grid) if shown else []


def _walls(grid: Grid) -> list[int]:
    return [kind for kind in grid.fixed_kinds[1:] if kind not in _agents(grid)]


def kinds_ahead(grid: Grid, observation: Array) -> Array:
    """The kind of cell that each action leads to: [..., actions]."""
    kinds = observation[..., [grid.centre + y * grid.columns + x for x, y in grid.steps]]
    if grid.facing is None:
        return kinds
    return np.take_along_axis(kinds, np.array(grid.turned)[observation[..., grid.facing]], -1)


def _things(grid: Grid) -> list[int]:
    return [kind for kind in range(len(grid.kinds)) if kind not in grid.fixed_kinds]


def _agents(grid: Grid) -> list[int]:
    return grid.fixed_kinds[2:][-1:]


def _shows_company(task: EnvSpec) -> bool:
    return bool(_agents(task.grid)) and COMPANY not in (*task.named_events, *task.grid.kinds)
