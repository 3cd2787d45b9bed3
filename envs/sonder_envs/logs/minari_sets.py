"""Minari data sets. Their rewards and infos are not read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sonder_envs.errors import InputError
from sonder_envs.inputs import parse_json, read_text
from sonder_envs.logs.columns import label_of
from sonder_envs.logs.roles import Legend, layout_of
from sonder_envs.logs.room import require_room
from sonder_envs.logs.sheet import Column, Sheet, sheet_of
from sonder_envs.table_files import check_size

METADATA = "metadata.json"
SPACES = ("observation_space", "action_space")


def minari_folder(path: Path) -> Path | None:
    """The `data` folder of the data set that `path` is, or is a file of."""
    if path.is_file() and path.name in (METADATA, "main_data.hdf5"):
        return path.parent
    return next((each for each in (path / "data", path) if (each / METADATA).is_file()), None)


def is_discrete(space: Any) -> bool:
    parts = getattr(space, "spaces", None)
    if parts is not None:
        return all(map(is_discrete, parts.values() if isinstance(parts, Mapping) else parts))
    return space.dtype is not None and np.dtype(space.dtype).kind in "biuU"


def read_minari(folder: Path, legend: Legend) -> Sheet:
    check_size(sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()))
    try:
        return _sheet(_load(folder, only_discrete=not legend.with_views), legend)
    except InputError:
        raise
    except ImportError as error:
        raise InputError(f"{error}; install Sonder with its extra `minari` to read this") from None
    except (ValueError, KeyError, TypeError, IndexError, AssertionError) as error:
        raise InputError(f"not a readable Minari data set: {error!r:.200}") from None


def _load(folder: Path, only_discrete: bool) -> Any:
    metadata = parse_json(read_text(folder / METADATA))
    # Minari would find a missing space by running the code that the data set names.
    if missing := [space for space in SPACES if space not in metadata]:
        raise InputError(f"{METADATA} states no {missing[0]}")
    require_room(int(metadata["total_steps"]), 5)
    import minari

    dataset = minari.MinariDataset(folder)
    for name in SPACES if only_discrete else SPACES[1:]:
        if not is_discrete(space := getattr(dataset, name)):
            raise InputError(f"its {name} must be discrete, not {space!s:.80}")
    return dataset


def _sheet(dataset: Any, legend: Legend) -> Sheet:
    rows, seen, before = [], list[Any](), list[int]()
    for episode in dataset.iterate_episodes():
        views = list(_unstacked(episode.observations))
        actions = [label_of(each) for each in _unstacked(episode.actions)]
        if not len(views) - 1 == len(actions) == len(episode.terminations):
            raise InputError(
                f"episode {episode.id}: it has {len(views)} observations, {len(actions)} actions "
                f"and {len(episode.terminations)} terminations"
            )
        for step, ended in enumerate(episode.terminations.tolist()):
            rows.append((episode.id, actions[step], ended, step))
            before.append(len(seen) + step)
        seen += views
    columns = [
        Column.of(name, np.array([row[at] for row in rows]))
        for at, name in enumerate(("episode", "action", "terminated"))
    ]
    for later, name in enumerate(("observation", "next_observation")):
        columns.append(Column(name, np.arange(len(rows)), [seen[at + later] for at in before]))
    layout = layout_of([column.name for column in columns], legend)
    return sheet_of(layout, columns, lambda row: f"episode {rows[row][0]}, step {rows[row][3]}")


def _unstacked(batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return [dict(zip(batch, each, strict=True)) for each in _unstacked(tuple(batch.values()))]
    return zip(*map(_unstacked, batch), strict=True) if isinstance(batch, tuple) else batch
