import gzip
import re

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec

import sonder_envs
from sonder_envs import InputError
from sonder_envs.logs import is_log, read_log
from sonder_envs.logs.columns import amount_in, label_of

CSV = "episode,state,action,coin\n1,0,left,0\n1,7,right,2.5\n1,0,right,0\n2,7,left,1\n2,7,left,0\n"
MOVES = [("0", "7", 0), ("7", "0", 2.5), ("0", None, 0), ("7", "7", 1), ("7", None, 0)]
ARRAYS = {
    "episode": [1, 1, 1, 2, 2],
    "state": [0.0, 7, 0, 7, 7],
    "action": ["left", "right", "right", "left", "left"],
    "coin": [0, 2.5, 0, 1, 0],
}


@pytest.fixture
def save(tmp_path):
    def save(content, name="log.csv"):
        if isinstance(content, dict):
            np.savez(path := tmp_path / "log.npz", **content)
        else:
            (path := tmp_path / name).write_bytes(getattr(content, "encode", lambda: content)())
        return path

    return save


def told(moves):
    states = [*moves.states, None]
    rows = zip(moves.state, moves.next_state, moves.amounts.tolist(), strict=True)
    return [(states[state], states[arrived], *amounts) for state, arrived, amounts in rows]


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        ARRAYS,
        "\ufeffMy mice\n\n" + CSV.replace(",", ";").replace(".", ",").replace("\n", "\r\n\r\n"),
        CSV.replace("state", '" State "').replace(",7,", ",7.00,", 1).replace(",0\n", ",\n"),
        ARRAYS | {"reward": [np.nan] * 5, "time": [0, 1, 1, 2, 3], "rat": [3] * 5},
        CSV.replace("0\n", "0,,\n").replace("coin", "coin,"),
        CSV.replace("coin", "\x1b[31mcoin\x1b[0m").replace("right", "right\0", 1),
        ARRAYS | {"note": ["asleep", "nan", "nan", "1,000", "awake"]},
    ],
)
def test_a_log_reads_the_same_however_it_is_saved(save, content):
    moves = read_log(save(content), events="coin")["agent"]
    assert (told(moves), moves.events) == (MOVES, ["coin"])
    assert (moves.action == moves.action[0]).tolist() == [True, False, False, True, True]


def test_numbers_may_be_grouped_where_that_leaves_no_doubt():
    texts = ["1,250.5", "1.250,5", "1\xa0250,5", "\u22121 250", "1,250,000", "1.250", "1,25,0"]
    assert list(map(amount_in, texts)) == [1250.5, 1250.5, 1250.5, -1250, 1.25e6, 1.25, None]


def test_labels_that_differ_only_in_case_stay_apart_with_a_warning(save, caplog):
    assert (
        len(set(read_log(save(CSV.replace("left", "Left", 1)), events="coin")["agent"].action)) == 3
    )
    assert "'Left' and 'left' are taken to differ" in caplog.text


def test_agents_are_read_apart_and_a_last_row_may_give_only_the_end(save):
    rows = "1,a,s,0,0,\n1,b,x,0,0,mud|mud\n1,a,t,1,0,\n1,b,y,0,0,\n1,a,u,,1,\n"
    log = read_log(save("episode,agent,state,action,terminated,events\n" + rows))
    assert told(log["a"]) == [("s", "t", 0), ("t", "u", 0)]
    assert log["a"].terminated.tolist() == [False, True]
    assert told(log["b"]) == [("x", "y", 2), ("y", None, 0)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("right,2.5", "right"), "line 3: it has 3 cells, and the header 4"),
        (CSV.replace("2.5", "2,5"), "line 3: it has 5 cells"),
        (CSV.replace("2.5", "NaN"), "line 3: coin is NaN"),
        (CSV.replace("2.5", ""), "line 3: coin is missing"),
        (CSV.replace("2.5", "lots"), "line 3: coin must be a number, not 'lots'"),
        (CSV.replace("2.5", '"2,500"'), "line 3: coin is 2,500, which may be"),
        (CSV.replace("1,7,", "1,,"), "line 3: the state is missing"),
        (CSV.replace("7,right", "7,"), "line 3: the action is missing"),
        (CSV.replace("coin", "terminated"), "line 3: terminated must be 0, 1"),
        (CSV.replace("coin", "step"), "line 3: step falls after this row"),
        (CSV.replace("1,7,", "1,NA,"), "line 3: state is NA"),
        ("episode,state,action\n" + "1,s,0\n2,t,1\n" * 3, "line 2: this episode goes on after"),
        ("episode,state,action,mud,events\n1,s,0,1,mud\n", "'mud' has a column of its own"),
        ({"observations": [[0, 1], [np.nan, 0]], "acts": [0, 1], "dones": [0, 1]}, "index 1: obs"),
        ({"observations": [0, 1], "actions": [0, 1]}, "nothing shows where play ended"),
        (CSV.replace("state", "place"), "lacks state"),
        ("episode,state,action,events\n1,s,0,a\n1,s,0,a;b\n", "line 3: events is 'a;b'; part"),
        ("episode,state,action\n1,[0 0 ... 0 1],0\n", "line 2: state is an array that was short"),
        ('episode,state,action\n1,"s,0\n1,t,0\n1,"u,0\n', "line 4: ',' expected after"),
        ('episode,state,action\n\n1,"two\nlines",0\n1,,0\n', "line 5: the state is missing"),
        (ARRAYS | {"action": np.ones((5, 2))}, "action has the shape (5, 2), and episode (5,)"),
        ("episode,state,action\n", "it holds no moves"),
        (ARRAYS | {"state": [0, 1, np.nan, 0, 0]}, "index 2: state is nan"),
        (ARRAYS | {"coin": [0, 1]}, "coin has 2 entries, but episode 5"),
        (ARRAYS | {"state": np.array([{}] * 5)}, "not a readable NPZ file"),
    ],
)
def test_errors_name_the_file_and_the_place(save, content, message):
    with pytest.raises(InputError, match=rf"log\....: .*{re.escape(message)}"):
        read_log(
            save(content), events=[name for name in ("coin", "mud") if name in content] or None
        )


def test_a_packed_log_is_read_unless_it_is_damaged_or_too_large(save, monkeypatch):
    packed = gzip.compress((CSV + "\n" * 3000).encode())
    assert told(read_log(save(packed, "log.csv.gz"), events="coin")["agent"]) == MOVES
    with pytest.raises(InputError, match="damaged"):
        read_log(save(packed[:-20], "log.csv.gz"))
    monkeypatch.setattr("sonder_envs.logs.room.BYTES_A_ROW", 2**40)
    with pytest.raises(InputError, match="GB of memory"):
        read_log(save(CSV))
    monkeypatch.setattr("sonder_envs.table_files.MAX_BYTES", 2000)
    with pytest.raises(InputError, match="unpacked, it is over the limit"):
        read_log(save(packed, "log.csv.gz"))


def test_a_recording_is_no_log(save):
    recording = {"episode": [1], "seed": [3], "agent": [0], "action": [0]}
    assert not is_log(save(recording))
    assert not is_log(save("Episode;seed;agent;action\n1;3;0;0\n"))
    assert is_log(save(recording | {"state": [0]}))
    assert is_log(save(CSV))


class Corridor(ParallelEnv):
    """Each agent walks from 0, and ends at 2."""

    metadata, render_mode, possible_agents = {}, None, ["=a", "b"]
    space = Discrete(3)

    def observation_space(self, agent):
        return self.space

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents, self.at = self.possible_agents[:], dict.fromkeys(self.possible_agents, 0)
        return dict(self.at), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.at = {agent: self.at[agent] + action for agent, action in actions.items()}
        ended = {agent: at >= 2 for agent, at in self.at.items()}
        self.agents = [agent for agent in self.agents if not ended[agent]]
        infos = {agent: {"events": {"home": 3} if ended[agent] else ()} for agent in ended}
        nothing = dict.fromkeys(ended, False)
        return dict(self.at), nothing, ended, nothing, infos


@pytest.mark.parametrize("api", ["parallel", "aec"])
def test_a_loop_is_recorded_with_each_agents_outcomes(tmp_path, api):
    path, stride = tmp_path / "log.csv", {"=a": 1, "b": 2}
    env = sonder_envs.record(Corridor() if api == "parallel" else parallel_to_aec(Corridor()), path)
    for _ in range(2):
        env.reset()
        while env.agents and api == "parallel":
            env.step({agent: stride[agent] for agent in env.agents})
        for agent in env.agent_iter() if api == "aec" else ():
            env.step(None if env.last()[2] else stride[agent])
    log = read_log(path)
    assert told(log["=a"]) == [("0", "1", 0), ("1", "2", 3)] * 2
    assert told(log["b"]) == [("0", "2", 3)] * 2
    assert log["=a"].terminated.tolist() == [False, True] * 2
    assert ",=a" not in (written := path.read_text())
    with pytest.raises(InputError, match="already exists"):
        sonder_envs.record(Corridor(), path)
    assert path.read_text() == written


def test_a_noisy_view_is_recorded_as_the_agent_saw_it(tmp_path):
    inner, noise = parallel_to_aec(Corridor()), iter(range(100))
    inner.observe = lambda agent: next(noise)
    (env := sonder_envs.record(inner, tmp_path / "log.csv")).reset()
    seen = env.last()[0]
    env.step(2), env.step(2)
    assert told(read_log(tmp_path / "log.csv")["=a"])[0][0] == str(seen)


def test_a_recorded_log_needs_no_option_though_its_views_are_noisy(tmp_path):
    inner, noise = parallel_to_aec(Corridor()), iter(range(1000))
    inner.observe = lambda agent: next(noise)
    (env := sonder_envs.record(inner, tmp_path / "log.csv")).reset()
    for _ in range(40):
        env.last(), env.step(0)
    assert read_log(tmp_path / "log.csv")["b"].episode.tolist() == [1] * 19


def test_labels_depend_on_the_entries_alone():
    assert label_of({"observation": np.int8(3), "action_mask": [1, 0]}) == "3"
    assert label_of(np.float32([1, -2])) == label_of((1, -2)) == "(1 -2)"
    assert label_of(np.eye(5)) == label_of(np.eye(5, dtype=int)) != label_of(np.eye(5)[::-1])


def test_a_minari_data_set_is_read_if_it_is_discrete(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    for name, space in (("walk-v0", Discrete(9)), ("drift-v0", Box(0, 9, ()))):
        episode = EpisodeBuffer(
            observations=np.array([4, 5, 8], space.dtype),
            actions=[0, 1],
            rewards=[np.nan, 1.0],
            terminations=[False, True],
            truncations=[False, False],
        )
        with pytest.warns(UserWarning):
            minari.create_dataset_from_buffers(
                name, [episode] * 2, observation_space=space, action_space=Discrete(2)
            )
    moves = read_log(tmp_path / "walk-v0")["agent"]
    assert told(moves) == [("4", "5"), ("5", "8")] * 2
    assert moves.terminated.tolist() == [False, True] * 2
    assert is_log(tmp_path / "walk-v0")
    with pytest.raises(InputError, match="observation_space must be discrete"):
        read_log(tmp_path / "drift-v0")
