"""`sonder.results`."""

from typing import TYPE_CHECKING

import numpy as np

from sonder.runs.folder import PathLike
from sonder.training.stored import StoredRun
from sonder_envs.errors import InputError

if TYPE_CHECKING:
    import pandas


def results(*paths: PathLike) -> "pandas.DataFrame":
    """The learning curves of finished training runs, one figure a row.

    The columns are `run`, `game`, `method`, `seed`, `rounds`, `metric` and `value`.
    """
    if not paths:
        raise InputError("name at least one run folder")
    runs = [StoredRun(path) for path in paths]
    import pandas

    tables = []
    for run in runs:
        curves = dict(run.curves)
        rounds = curves.pop("rounds")
        values = np.stack(list(curves.values()))
        metric, point, seed = known = np.nonzero(~np.isnan(values))
        columns = {
            "run": str(run.path),
            "game": run.problem.name,
            "method": run.settings.method,
            "seed": run.settings.seed + seed,
            "rounds": rounds[point],
            "metric": np.array(list(curves), object)[metric],
            "value": values[known],
        }
        tables.append(pandas.DataFrame(columns))
    return pandas.concat(tables, ignore_index=True)
