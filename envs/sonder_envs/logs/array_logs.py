"""A log in a DataFrame, or in arrays as RL libraries lay them out."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sonder_envs.arrays import Array, Rows
from sonder_envs.errors import InputError
from sonder_envs.logs.counting import CLEARLY, numbered, surprise
from sonder_envs.logs.roles import ENDINGS, Layout, Legend, layout_of, names_in, option
from sonder_envs.logs.room import require_room
from sonder_envs.logs.sheet import Column, Sheet, sheet_of
from sonder_envs.table_files import array_sizes, load_array

# Its trajectories have one more observation than actions, and one flag each.
IMITATION = {"obs", "acts", "terminal"}
FEWEST_UNFILLED = 32


def frame_columns(frame: Any) -> dict[str, Any]:
    """With the levels of its index."""
    import pandas

    if not isinstance(frame, pandas.DataFrame):
        raise InputError("a log is a file's path, a pandas DataFrame or a dict of arrays")
    names = names_in(" ".join(map(str, n)) if isinstance(n, tuple) else n for n in frame.columns)
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"two columns are named {twice[0]!r}")
    columns = {name: frame.iloc[:, place] for place, name in enumerate(names)}
    index, levels = frame.index, {}
    for level, name in enumerate(index.names):
        if name is None and not index.equals(pandas.RangeIndex(len(index))):
            name = "index" if index.nlevels == 1 and "index" not in names else f"level_{level}"
        if name is not None:
            levels[names_in([name])[0]] = index.get_level_values(level)
    return levels | columns


def read_frame(frame: Any, legend: Legend) -> Sheet:
    columns = frame_columns(frame)
    if columns.keys() >= IMITATION and len(frame) and _is_trajectory(frame.iloc[0]):
        arrays = {
            name: np.concatenate([list(c) for c in columns[name]]) for name in ("obs", "acts")
        }
        arrays["indices"] = np.cumsum([len(each) for each in columns["acts"]])[:-1]
        rest = {name: np.asarray(column) for name, column in columns.items() if name not in arrays}
        return read_arrays(rest | arrays, legend)
    layout = layout_of(list(columns), legend)
    require_room(len(frame), len(layout.wanted))
    read = [Column.of(name, columns[name]) for name in layout.wanted]
    return sheet_of(layout, read, lambda row: f"row {row}")


def _is_trajectory(row: Any) -> bool:
    seen, done = row.get("obs"), row.get("acts")
    return np.ndim(done) > 0 and np.ndim(seen) > 0 and len(seen) == len(done) + 1


def read_npz(path: Path, legend: Legend) -> Sheet:
    sizes = array_sizes(path)
    require_room(0, 0, sum(sizes.values()))
    return _read(list(sizes), partial(load_array, path), legend)


def read_arrays(arrays: Mapping[str, Any], legend: Legend) -> Sheet:
    return _read(list(arrays), lambda name: np.asarray(arrays[name]), legend)


def _read(stored: list[str], load: Callable[[str], Array], legend: Legend) -> Sheet:
    keys = dict(zip(names := names_in(stored), stored, strict=True))
    layout, arrays = _with_env(names, legend), {}
    for name in (name for name in layout.wanted if name in keys):
        try:
            values = load(keys[name])
        except ValueError as error:
            raise _refusal(layout, name, f"{name}: {error}") from None
        if values.dtype.kind not in "biufUSMmO" or not values.itemsize:
            raise _refusal(layout, name, f"{name} must hold numbers or text, not {values.dtype}")
        arrays[name] = np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values
    if arrays.keys() >= IMITATION and arrays["obs"].shape[:1] > arrays["acts"].shape[:1]:
        arrays = _unrolled(arrays)
    # One value for the whole log is a note on it.
    arrays = {n: each for n, each in arrays.items() if each.size > 1 or n not in layout.unknown}
    arrays = {name: np.atleast_1d(values) for name, values in arrays.items()}
    return _sheet(arrays, [name for name in names if name not in layout.wanted], legend)


def _with_env(names: list[str], legend: Legend) -> Layout:
    """Arrays that prove to have an axis of copies get a column of that name."""
    return layout_of(list(dict.fromkeys([*names, "env"])), legend)


def _refusal(layout: Layout, name: str, problem: str) -> InputError:
    advice = f"; to leave it out, give {option('ignore', name)}" if name in layout.unknown else ""
    return InputError(problem + advice)


def _unrolled(arrays: Rows) -> Rows:
    """imitation's trajectories, which lie end to end and are parted at `indices`."""
    rest = dict(arrays)
    seen, done, flags = rest.pop("obs"), rest.pop("acts"), np.atleast_1d(rest.pop("terminal"))
    lengths = np.diff([0, *rest.pop("indices", np.empty(0)).astype(int).ravel(), len(done)])
    if len(seen) != len(done) + len(lengths) or len(flags) != len(lengths) or lengths.min() < 1:
        raise InputError("obs, acts, terminal and indices do not fit as imitation's trajectories")
    episode = np.repeat(np.arange(len(lengths)), lengths)
    at, is_last = np.arange(len(done)) + episode, np.diff(episode, append=len(lengths)) > 0
    rest = {n: each[episode] if each.shape == flags.shape else each for n, each in rest.items()}
    moves = {"episode": episode, "obs": seen[at], "acts": done, "next_obs": seen[at + 1]}
    return rest | moves | {"terminal": flags[episode].astype(bool) & is_last}


def _sheet(arrays: Rows, unread: list[str], legend: Legend) -> Sheet:
    layout = _with_env([*arrays, *unread], legend)
    roles = {role: names[0] for role, names in layout.roles.items()}
    mark = next(roles[role] for role in ("episode", *ENDINGS, "episode_start") if role in roles)
    action, seen = roles["action"], roles.get("state") or roles["observation"]
    shape = arrays[mark].shape[: 2 if math.prod(arrays[mark].shape[1:]) > 1 else 1]
    require_room(math.prod(shape), len(arrays), sum(each.nbytes for each in arrays.values()))
    if math.prod(arrays[action].shape[len(shape) :]) > 1 and "action" not in legend.columns:
        raise InputError(
            f"{action} has the shape {arrays[action].shape}, and {mark} {arrays[mark].shape}. If "
            f"each row is one action of several parts, give {option('action', action)}; the "
            "moves of several agents or environments need a row each"
        )
    if len(arrays[seen]) == shape[0] + 1 and not roles.keys() & {"next_state", "next_observation"}:
        after = "next_state" if "state" in roles else "next_observation"
        arrays |= {seen: arrays[seen][:-1], after: arrays[seen][1:]}
    for name, values in arrays.items():
        if len(shape) == 2 and values.ndim == 1 and len(values) in shape:
            is_first = len(values) == shape[0]
            arrays[name] = np.broadcast_to(values[:, None] if is_first else values, shape)
        elif values.shape[: len(shape)] != shape:
            own, wanted = (" by ".join(map(str, n[: len(shape)])) for n in (values.shape, shape))
            raise _refusal(layout, name, f"{name} has {own} entries, but {mark} {wanted}")
    is_turned = len(shape) == 2 and _time_is_second(arrays[seen], arrays[action])
    index = np.arange(math.prod(shape)).reshape(shape)
    if is_turned:
        arrays, index = {name: each.swapaxes(0, 1) for name, each in arrays.items()}, index.T
    _refuse_unfilled(arrays)
    if len(shape) == 2:
        arrays.setdefault("env", np.broadcast_to(np.arange(index.shape[1]), index.shape))
        arrays = {name: each.reshape(-1, *each.shape[2:]) for name, each in arrays.items()}

    def place(row: int) -> str:
        return f"index {', '.join(map(str, np.unravel_index(index.flat[row], shape)))}"

    layout = layout_of([*arrays, *unread], legend)
    return sheet_of(layout, [Column.of(name, arrays[name]) for name in layout.wanted], place)


def _time_is_second(seen: Array, done: Array) -> bool:
    """Time runs along the axis on which moves foretell states; failing that, the longer."""
    shape = seen.shape[:2]
    state, action = (Column.of("", a.reshape(-1, *a.shape[2:])).codes for a in (seen, done))
    move, state = numbered(state, action).reshape(shape), state.reshape(shape)
    before, choices = move[:-1, :-1].ravel(), state.max() + 1
    down, across = (surprise(before, s.ravel(), choices) for s in (state[1:, :-1], state[:-1, 1:]))
    is_clear = abs(down - across) > CLEARLY + 0.05 * max(down, across)
    return across < down if is_clear else shape[1] > shape[0]


def _refuse_unfilled(arrays: Rows) -> None:
    """A replay buffer is made of zeros, which would read as standing in state 0."""
    if any(each.dtype.kind not in "biuf" or not each.size for each in arrays.values()):
        return
    filled = np.any([each.reshape(len(each), -1).any(1) for each in arrays.values()], axis=0)
    if (zeros := int(filled[::-1].argmax())) >= FEWEST_UNFILLED:
        raise InputError(
            f"its last {zeros:,} entries are all zeros, as in a buffer that is not full; "
            f"save only the first {len(filled) - zeros:,}"
        )
