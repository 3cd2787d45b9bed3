"""A log's formats, and which of them a source has."""

from collections.abc import Mapping
from pathlib import Path

from sonder_envs.errors import InputError
from sonder_envs.logs.array_logs import frame_columns, read_arrays, read_frame, read_npz
from sonder_envs.logs.csv_logs import header_of, read_csv
from sonder_envs.logs.minari_sets import METADATA, minari_folder, read_minari
from sonder_envs.logs.roles import ROLE_OF, Legend, key_of, legend_of
from sonder_envs.logs.room import require_room
from sonder_envs.logs.sheet import Sheet
from sonder_envs.table_files import (
    Source,
    array_sizes,
    is_file,
    is_npz,
    is_parquet,
    measure_parquet,
    open_parquet,
    plain_errors,
    read_parquet,
    title_of,
)

# Text in these would be mistaken for CSV, and the rest for text in the wrong encoding.
FOREIGN = ".arrow .feather .h5 .hdf5 .json .jsonl .mat .npy .pickle .pkl .pt .rdata .rds .xls .xlsx"


def is_log(source: Source) -> bool:
    """False for a game's recording, which has seeds and no states or observations.

    What is neither counts as a log, so that reading it says what is wrong.
    """
    roles = _roles_in(source)
    return not {"seed", "action"} <= roles or bool(roles & {"state", "observation"})


def refuse_log(source: Source) -> None:
    """For what must be a game's recording."""
    if (roles := _roles_in(source)) & {"state", "observation"} and "seed" not in roles:
        raise InputError(
            f"{title_of(source)} is a log of states, and no recording of a game; "
            "`sonder infer --trajectories` reads it"
        )


def _roles_in(source: Source) -> set[str]:
    """Those that its columns' names suggest, and the other names; none if it cannot be read."""
    try:
        with plain_errors():
            keys = [key_of(str(name)) for name in _names_in(source)]
    except InputError:
        return set()
    return {ROLE_OF.get(key, key) for key in keys}


def _names_in(source: Source) -> list[str]:
    if not is_file(source):
        return list(source if isinstance(source, Mapping) else frame_columns(source))
    if minari_folder(path := Path(source).expanduser()):
        return ["observation", "action"]
    if is_parquet(path):
        with open_parquet(path) as table:
            return table.schema.names
    return list(array_sizes(path)) if is_npz(path) else header_of(path, legend_of()).keys


def read_sheet(source: Source, legend: Legend) -> Sheet:
    """Errors name the place, but not the source."""
    if isinstance(source, Mapping):
        return read_arrays(source, legend)
    if not is_file(source):
        return read_frame(source, legend)
    path = Path(source).expanduser()
    with plain_errors():
        if folder := minari_folder(path):
            return read_minari(folder, legend)
        if path.is_dir() and not any(path.rglob("*.parquet")):
            raise InputError(
                f"a folder must hold .parquet files, or be a Minari data set with data/{METADATA}"
            )
        if is_parquet(path):
            rows, size = measure_parquet(path)
            require_room(rows, 0, size)
            return read_frame(read_parquet(path), legend)
        if (suffix := path.suffix.lower()) in FOREIGN.split() and path.exists():
            raise InputError(
                f"{suffix} files are not read; save it as CSV, Parquet or NPZ, or load it in "
                "Python and give sonder.infer the DataFrame or the dict of arrays"
            )
        return (read_npz if is_npz(path) else read_csv)(path, legend)
