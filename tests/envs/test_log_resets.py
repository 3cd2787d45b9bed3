"""Logs of environments that reset themselves, and of several copies at once."""

import numpy as np
import pandas as pd
import pytest

from sonder_envs import InputError
from sonder_envs.logs import read_log
from walks import CHEESE, LEADS, SHOCK, meaning, offered, walk

MOVES = ["state", "action", "next_state", "terminated", "truncated"]
WORLDS = [
    {"start": start, "ends": ends, "slip": slip}
    for start in (0, None)
    for ends in (True, False)
    for slip in (0, 0.2)
]


def at_once(log):
    """As Stable-Baselines3's vector environments reset."""
    return log.assign(next_state=np.append(log.state[1:], 0))


def a_step_later(log):
    """As Gymnasium 1's do."""
    last = log[log.terminated | log.truncated][:-1]
    starts, actions = log.state[last.index + 1].to_numpy(), last.index % 4
    idle = last.assign(state=last.next_state, action=actions, next_state=starts)
    idle = idle.assign(terminated=False, truncated=False)
    return pd.concat([log, idle]).sort_index(kind="stable").reset_index(drop=True)


def episodes(log, **said):
    return meaning(log, **said)["agent"]


@pytest.mark.parametrize("world", WORLDS, ids=str)
def test_a_reset_is_no_outcome_of_a_move(world):
    log = walk(60, **world)[MOVES]
    true, unseen = episodes(log), episodes(log.drop(columns="next_state"))
    assert [each[-1][2] for each in true] == [
        *log.next_state[log.terminated | log.truncated].map(str)
    ]
    assert [each[:-1] for each in unseen] == [each[:-1] for each in true]
    assert not any((each[-1][2] or "").isdecimal() for each in unseen)
    assert episodes(at_once(log)) == unseen
    assert episodes(a_step_later(log)) == true
    assert episodes(a_step_later(log).drop(columns="next_state"))[:-1] == true[:-1]


def test_endings_that_the_log_does_not_show_are_told_apart():
    moves = read_log(at_once(log := walk(200, ends=True)[MOVES]))["agent"]
    names = np.array([*moves.states, "the end"])[moves.next_state]
    good, bad = (set(names[log.next_state == cell]) for cell in (CHEESE, SHOCK))
    assert good == {"the end by action 0 in state 14", "the end by action 1 in state 11"}
    assert bad and not good & bad


def test_true_last_states_are_kept_beside_resets_and_in_play_that_goes_on():
    log = walk(100, ends=True, start=0)[MOVES]
    mixed = log.assign(next_state=log.next_state.where(~log.terminated, 0))
    assert {each[-1][2][0].isdigit() != each[-1][3] for each in episodes(mixed)} == {True}
    actions, states = np.random.default_rng(0).integers(4, size=600), [0]
    for action in actions:
        states.append(LEADS[states[-1], action])
    endless = {"obs": states, "acts": actions, "timeouts": np.arange(600) % 10 == 9}
    assert [move[2] for each in episodes(endless) for move in each] == [*map(str, states[1:])]


@pytest.mark.parametrize("reset", [at_once, a_step_later])
def test_copies_may_be_interleaved_or_stand_side_by_side(reset):
    logs = [reset(walk(60, seed, ends=True, start=0)[MOVES])[:300] for seed in range(3)]
    rows = pd.concat(log.assign(env_id=n) for n, log in enumerate(logs)).sort_index(kind="stable")
    found = episodes(rows)
    visits = sorted(str([move[:2] for move in each]) for each in found)
    assert visits == sorted(str([m[:2] for m in each]) for log in logs for each in episodes(log))
    assert not any(each[-1][3] and each[-1][2] == "0" for each in found)
    arrays = {name: rows[name].to_numpy().reshape(-1, 3) for name in MOVES}
    assert episodes(arrays | {"action": arrays["action"][..., None]}) == found
    assert episodes({name: each.T for name, each in arrays.items()}) == found


@pytest.mark.parametrize("reset", [at_once, a_step_later])
def test_resets_are_found_where_the_episodes_stand_in_another_order(reset):
    true = walk(200, ends=True, start=None if reset is at_once else 0).query("~truncated")
    true = true.groupby("episode").filter(lambda rows: rows.terminated.any())
    log = reset(true[MOVES].reset_index(drop=True))
    log["episode"] = log.terminated.shift(fill_value=False).cumsum() * 37 % 211
    found = episodes(log.sort_values("episode", kind="stable"))
    assert len(true) - 1 <= sum(map(len, found)) <= len(true)
    assert {each[-1][2] for each in found if (each[-1][2] or "").isdecimal()} <= {"6", "15"}


def test_columns_of_arrays_that_act_differently_may_be_agents():
    logs = walk()[MOVES], walk(seed=1, taste=(0.1, 0.1, 0.4, 0.4))[MOVES]
    arrays = {name: np.stack([log[name] for log in logs], 1) for name in MOVES}
    with pytest.raises(InputError, match="play differs from one env to another") as error:
        meaning(arrays)
    assert meaning(arrays, **offered(error.value)) == {
        "0": episodes(logs[0]),
        "1": episodes(logs[1]),
    }


def test_flags_on_first_rows_part_the_episodes():
    log = walk(100, ends=True)
    arrays = {"obs": log.state, "actions": log.action}
    true = episodes(log[["episode", "state", "action"]])
    assert episodes(arrays | {"episode_starts": log.step == 0}) == true
    with pytest.raises(InputError, match="dones seems to mark the first row") as error:
        episodes(late := arrays | {"dones": (log.step == 0) & (log.episode > 0)})
    assert episodes(late, **offered(error.value)) == true


def test_a_buffer_that_is_not_full_is_refused():
    arrays = {name: np.append(each, [0] * 50) for name, each in walk()[MOVES].items()}
    with pytest.raises(InputError, match=r"last 50 entries are all zeros.*the first 480"):
        read_log(arrays)
