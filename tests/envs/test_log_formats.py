"""What pandas, R and the RL libraries write reads as the clean log does."""

import csv

import numpy as np
import pandas as pd
import pyarrow
import pytest
from pyarrow import parquet

from sonder_envs import InputError
from sonder_envs.logs import is_log, read_log
from sonder_envs.logs.columns import amounts_in
from walks import EVENTS, meaning, pair, walk

LOG = pair()
CLEAN = meaning(LOG, events=EVENTS)
LISTS = LOG.drop(columns=EVENTS).assign(
    events=[[name for name in EVENTS if row[name]] for row in LOG.to_dict("records")]
)
IN_R = LOG.rename(columns={"next_state": "next.state"}).set_axis(map(str, LOG.index + 1))
IN_R = IN_R.replace({"terminated": {False: "FALSE"}, "truncated": {False: "FALSE", True: "TRUE"}})
QUOTED = {"quoting": csv.QUOTE_NONNUMERIC}
WRITERS = {
    **{f"log.csv.{end}": LOG.to_csv for end in ("gz", "zip", "bz2", "xz")},
    "log.parquet": LOG.to_parquet,
    "log.parquet.gzip": LOG.set_index(["agent", "episode"]).to_parquet,
    "lists.parquet": LISTS.to_parquet,
    "by-agent": lambda path: LOG.to_parquet(path, partition_cols=["agent"]),
    "lists.csv": LISTS.to_csv,
    "readr.csv": lambda path: LISTS.assign(
        events=LISTS.events.map(lambda names: "|".join(names) or None)
    ).to_csv(path, na_rep="NA", index=False),
    "write.csv2.csv": lambda path: IN_R.to_csv(path, sep=";", **QUOTED),
    "write.table.txt": lambda path: IN_R.to_csv(path, sep=" ", index_label=False, **QUOTED),
    "write.table.tsv": lambda path: IN_R.to_csv(path, sep="\t", index_label=False),
    "no-episode.csv": LOG.drop(columns=["episode", "step"]).to_csv,
    "twice.csv": LOG.reset_index(names="Unnamed: 0").to_csv,
    "end-to-end.csv": lambda path: path.write_text(LOG[:48].to_csv() + LOG[48:].to_csv()),
}
FRAMES = {
    "levels": LOG.set_index(["episode", "step", "agent"]),
    "a level that is also a column": LOG.set_index("episode", drop=False),
    "categories": LOG.astype("category"),
    "nullable": LOG.convert_dtypes().assign(cheese=LOG.cheese.astype("Int8").replace(0, pd.NA)),
    "arrow": LOG.convert_dtypes(dtype_backend="pyarrow"),
    "floats": LOG.astype({"state": float, "action": "float32", "episode": float}),
    "lists": LISTS.assign(state=[[n] for n in LOG.state], action=[*LOG.action.values[:, None]]),
    "dicts": LISTS.assign(events=LOG[EVENTS].to_dict("records")),
    "a filtered index": LOG.set_axis(LOG.index * 3),
}


@pytest.mark.parametrize("name", WRITERS)
def test_an_export_reads_as_the_clean_log(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    assert is_log(path)
    assert meaning(path, events=EVENTS) == CLEAN


@pytest.mark.parametrize("name", FRAMES)
def test_a_data_frame_reads_as_the_clean_log_and_is_left_as_it_was(name):
    frame = FRAMES[name].copy()
    assert meaning(frame, events=EVENTS) == CLEAN
    pd.testing.assert_frame_equal(frame, FRAMES[name])


def test_an_unnamed_level_of_the_index_may_name_the_agent():
    frame = pd.concat({name: rows.drop(columns="agent") for name, rows in LOG.groupby("agent")})
    with pytest.raises(InputError, match=r"the DataFrame: (.|\n)* --column agent=level_0"):
        meaning(frame, events=EVENTS)
    assert meaning(frame, events=EVENTS, columns={"agent": "level_0"}) == CLEAN


def test_r_writes_na_where_an_episode_has_no_next_state_or_action(tmp_path):
    (path := tmp_path / "log.csv").write_text(
        "episode,state,action,next_state,done,coin\n1,a,0,b,FALSE,0\n1,b,1,NA,TRUE,1\n1,c,NA,NA,NA,NA"
    )
    moves = [("a", 0, "b", False, {}), ("b", 1, "c", True, {"coin": 1})]
    assert meaning(path, events="coin") == {"agent": [moves]}


@pytest.mark.parametrize(
    "cell",
    [
        "a b|it's",
        "['a b', \"it's\"]",
        "['a b' \"it's\"]",
        "{'a b': np.float64(1.0), \"it's\": True}",
        "(np.str_('a b'), \"it's\")",
        'c("a\xa0b", "it\'s")',
        [("a b", 1), ("it's", 1)],
    ],
)
def test_events_may_be_listed_as_python_numpy_and_r_print_them(cell):
    assert amounts_in(cell) == {"a b": 1, "it's": 1}
    assert not any(map(amounts_in, ["[]", "set()", "character(0)", "NA", "nan", ""]))


@pytest.mark.parametrize(
    "twin", ["the\xa0den", "the\u202fden", "\ufeffthe den\u200b", "the d\xaden"]
)
def test_names_that_look_alike_are_the_same(twin):
    log = {"episode": [1] * 3, "state": ["the den", twin, "the den"], "action": [0, 1, 0]}
    moves = read_log(log | {twin: [0, 1, 0], "agent": [twin, *log["state"][1:]]}, events="the den")
    assert (moves["the den"].states, moves["the den"].events) == (["the den"], ["the den"])


def test_the_layouts_of_rl_libraries_are_read(tmp_path):
    log = walk(ends=True)
    clean, last = meaning(log, events=[]), log.terminated | log.truncated
    buffer = {
        "observations": log.state.values[:, None, None],
        "next_observations": log.next_state.values[:, None, None],
        "actions": log.action.values[:, None, None],
        "dones": np.float32(last)[:, None],
        "timeouts": np.float32(log.truncated)[:, None],
        "rewards": log.cheese.values[:, None],
    }
    np.savez(tmp_path / "sb3.npz", **buffer, infos=np.array([{}] * len(log)), gamma=0.9)
    each = [rows for _, rows in log.groupby("episode")]
    trajectories = {
        "obs": [np.append(rows.state, rows.next_state.iloc[-1]) for rows in each],
        "acts": [rows.action.values for rows in each],
        "terminal": log.terminated[last].values,
    }
    pd.DataFrame(trajectories).to_parquet(tmp_path / "imitation.parquet")
    flat = {name: np.hstack(values) for name, values in trajectories.items()}
    np.savez(tmp_path / "imitation.npz", **flat, indices=log.index[log.step == 0][1:])
    names = {"state": "obs", "next_state": "new_obs", "action": "actions", "cheese": "rewards"}
    names |= {"terminated": "terminateds", "truncated": "truncateds"}
    rllib = log[list(names)].rename(columns=names)
    rllib = rllib.assign(eps_id=log.episode.map("{:x}e".format), agent_id=None, module_id=None)
    (tmp_path / "rllib/run-1").mkdir(parents=True)
    for number, rows in enumerate([rllib[:101], rllib[101:]]):
        rows.to_parquet(tmp_path / f"rllib/run-1/{number}.parquet", index=False)
    for name in ("sb3.npz", "imitation.parquet", "imitation.npz", "rllib"):
        assert meaning(tmp_path / name) == clean, name


@pytest.mark.parametrize("end", ["csv.gz", "csv.zip", "csv.bz2", "csv.xz", "parquet"])
def test_a_packed_log_that_is_damaged_or_too_large_is_refused(tmp_path, monkeypatch, end):
    path, log = tmp_path / f"log.{end}", pd.concat([LOG[:2]] * 5000, ignore_index=True)
    log.to_parquet(path) if end == "parquet" else log.to_csv(path, index=False)
    with monkeypatch.context() as patch:
        patch.setattr("sonder_envs.table_files.MAX_BYTES", 2 * path.stat().st_size)
        with pytest.raises(InputError, match="over the limit of 2 GB"):
            read_log(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=r"damaged|not readable as Parquet"):
        read_log(path)


class Pickled(pyarrow.ExtensionType):
    """As Ray's type for Python objects, it runs code when it is converted."""

    def __init__(self):
        super().__init__(pyarrow.int64(), "tests.pickled")

    def __arrow_ext_serialize__(self):
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type, serialized):
        return cls()

    def to_pandas_dtype(self):
        pytest.fail("the type's own code ran")


def test_nothing_is_unpickled(tmp_path):
    table = pyarrow.Table.from_pandas(LOG).replace_schema_metadata()
    states = pyarrow.ExtensionArray.from_storage(Pickled(), pyarrow.array(LOG.state))
    parquet.write_table(table.set_column(2, "state", states), path := tmp_path / "log.parquet")
    pyarrow.register_extension_type(Pickled())
    try:
        assert meaning(path, events=EVENTS) == CLEAN
    finally:
        pyarrow.unregister_extension_type("tests.pickled")
    with pytest.raises(InputError, match=r"state holds pickles.*output_compress_columns"):
        read_log(LOG.assign(state="BCJNGGhAjwAAAAAAAAD"))
    LOG.to_pickle(path := tmp_path / "log.pkl")
    with pytest.raises(InputError, match=r"\.pkl files are not read"):
        read_log(path)


def test_what_numpy_saves_as_text_reads_as_the_frame(tmp_path):
    log = walk().astype(int)
    np.savetxt(tmp_path / "log.csv", log, delimiter=",", header=",".join(log))
    assert meaning(tmp_path / "log.csv", events=EVENTS) == meaning(log, events=EVENTS)


def test_a_heading_that_no_row_has_does_not_shift_the_columns(tmp_path):
    rows = walk()[["episode", "state", "action", "cheese"]].to_csv(header=False, index=False)
    (tmp_path / "log.csv").write_text("episode,state,action,shock,cheese\n" + rows)
    with pytest.raises(InputError, match="line 2: it has 4 cells, and the header 5"):
        meaning(tmp_path / "log.csv", events=EVENTS)
