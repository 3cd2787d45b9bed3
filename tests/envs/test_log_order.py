"""A log out of order reads as the clean one, or is refused with the cause."""

import numpy as np
import pandas as pd
import pytest

from sonder_envs import InputError
from walks import EVENTS, meaning, offered, pair, walk

FULL = walk(100).drop(columns=EVENTS)
BARE = FULL[["episode", "state", "action"]]
KEEN = walk(200, start=0, ends=True, is_keen=True)[BARE.columns]
CLEAN, TICKS = meaning(BARE), np.arange(len(BARE))
WHEN = pd.Series(pd.to_datetime("2024-01-30") + pd.to_timedelta(TICKS * 1000, "s"))
CLOCKS = {
    "step": FULL.step,
    "time": FULL.step / 10 + FULL.episode % 7 / 100,
    "timestamp": TICKS + 1.7e9,
    "date": WHEN.dt.strftime("%d/%m/%Y %H:%M:%S"),
    "when": WHEN,
    "zoned": WHEN.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "logged": WHEN.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
    "frame": TICKS * 4,
    "written": WHEN.dt.strftime("%a %d %b %Y, %I:%M:%S %p"),
    "elapsed": np.random.default_rng(0).integers(200, 900, len(BARE)).cumsum(),
}
DISORDERS = {
    "newest first": lambda log: log[::-1],
    "shuffled": lambda log: log.sample(frac=1, random_state=0),
    "by action": lambda log: log.sort_values(["episode", "action"], kind="stable"),
    "one swap": lambda log: log.iloc[[0, 1, 4, 3, 2, *range(5, len(log))]],
}


def disordered(log, how):
    return DISORDERS[how](log).reset_index(drop=True)


@pytest.mark.parametrize("how", DISORDERS)
@pytest.mark.parametrize("clock", CLOCKS)
def test_any_clock_shows_disorder_and_sorts_the_rows_when_told_to(clock, how):
    log = BARE.assign(**{clock: CLOCKS[clock]})
    assert meaning(log, events=[]) == CLEAN
    with pytest.raises(InputError, match=f"--column clock={clock}") as error:
        meaning(disordered(log, how), events=[])
    assert meaning(disordered(log, how), **{"events": []} | offered(error.value)) == CLEAN


def test_episodes_that_come_newest_first_are_found_by_a_clock_that_never_restarts():
    log = BARE.assign(time=TICKS).sort_values("episode", ascending=False, kind="stable")
    with pytest.raises(InputError, match="row 11: time falls"):
        meaning(log)
    assert meaning(log, columns={"clock": "time"}) == CLEAN


def test_ties_are_in_order_but_cannot_be_sorted_and_may_be_two_agents():
    log = BARE.assign(time=TICKS // 3)
    assert meaning(log) == CLEAN
    with pytest.raises(InputError, match="has the same time, so the rows cannot be sorted"):
        meaning(log[::-1], columns={"clock": "time"})
    with pytest.raises(InputError, match="time falls") as error:
        meaning(disordered(log, "newest first"))
    assert "clock=time" not in str(error.value)
    later_first = log.sort_values("episode", ascending=False, kind="stable", ignore_index=True)
    assert meaning(later_first, columns={"clock": "time"}) == CLEAN
    with pytest.raises(InputError, match="the same step, as if several agents"):
        meaning(pair()[["episode", "step", "state", "action"]])


def test_a_time_that_is_no_clock_does_no_harm():
    times = np.random.default_rng(0).random(len(FULL))
    assert meaning(FULL.assign(time=times)) == meaning(FULL)
    assert meaning(BARE.assign(left=TICKS[::-1] / 7), events=[]) == CLEAN
    for said in ({}, {"clock": "time"}):
        with pytest.raises(InputError, match="if it is no clock") as error:
            meaning(BARE.assign(time=times), columns=said)
        assert meaning(BARE.assign(time=times), **offered(error.value)) == CLEAN


def test_a_clock_that_restarts_cannot_sort_a_log_with_no_episodes():
    onset = np.random.default_rng(0).random((100, 12)).cumsum(1).ravel()
    log = FULL[["state", "action", "truncated"]].assign(onset=onset)
    with pytest.raises(InputError, match="one that restarts"):
        meaning(disordered(log, "newest first"), events=[], columns={"clock": "onset"})


@pytest.mark.parametrize("how", DISORDERS)
def test_next_states_show_disorder(how):
    cause = {"newest first": "newest row seems", "shuffled": "goes on after rows of another"}
    with pytest.raises(InputError, match=cause.get(how, "not the state of the next row")):
        meaning(disordered(FULL.drop(columns="step"), how))


def test_a_replay_sample_is_read_as_it_stands_when_told_to():
    log = FULL.drop(columns=["episode", "step"])
    with pytest.raises(InputError, match="not the state of the next row") as error:
        meaning(sample := disordered(log, "shuffled"))
    found, clean = meaning(sample, **offered(error.value))["agent"], meaning(log)["agent"]
    assert sorted(str(m) for e in found for m in e) == sorted(str(m) for e in clean for m in e)


def test_missing_rows_part_an_episode(caplog):
    moved = FULL.index[(FULL.state != FULL.next_state) & (FULL.step == 4)][0]
    assert len(meaning(FULL.drop(index=moved))["agent"]) == 101
    assert "Rows seem to be missing" in caplog.text


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (disordered(BARE, "newest first"), "newest row comes first"),
        (disordered(walk(300, slip=0.3)[BARE.columns], "newest first"), "newest row comes first"),
        (FULL.assign(state=FULL.next_state)[["step", *BARE]], "the state after its action"),
        (disordered(KEEN, "shuffled").sort_values("episode", ignore_index=True), "were shuffled"),
        (KEEN.sort_values(["episode", "state"], ignore_index=True), "sorted by another column"),
        (disordered(BARE, "by action"), "sorted by its actions"),
        (disordered(BARE, "shuffled"), "goes on after rows of another"),
        (pair()[BARE.columns], "as if 2 agents or environments were mixed"),
        (BARE[::-1], "index .* may be the clock"),
    ],
)
def test_with_no_clock_and_no_next_state_the_moves_show_disorder(log, cause):
    with pytest.raises(InputError, match=cause):
        meaning(log)
    assert meaning(log, columns={"clock": None})


@pytest.mark.parametrize("slip", [0, 0.3, 0.6])
@pytest.mark.parametrize("episodes", [10, 50, 300])
def test_moves_in_order_pass_with_no_clock(slip, episodes):
    log = walk(episodes, slip=slip, ends=True, is_keen=True)[BARE.columns]
    assert len(meaning(log)["agent"]) == episodes


def test_an_unstable_sort_by_agent_is_refused_or_undone():
    log = pair()[["episode", "agent", "step", "state", "action"]]
    mixed = log.iloc[np.argsort(log.index + np.random.default_rng(0).normal(0, 2, len(log)))]
    with pytest.raises(InputError, match="a sort that is not stable") as error:
        meaning(mixed := mixed.sort_values("agent", kind="stable"))
    assert meaning(mixed, **offered(error.value)) == meaning(log)


def test_sessions_end_to_end_and_interleaved_episodes_are_read():
    assert meaning(BARE.assign(episode=BARE.episode % 25, time=TICKS)) == CLEAN
    together = FULL.assign(batch=FULL.episode // 4).sort_values(["batch", "step"], kind="stable")
    assert meaning(together[["step", *BARE]]) == CLEAN
    assert meaning(together.drop(columns=["batch", "step"])) == meaning(FULL)


def test_a_counter_that_restarts_shows_a_time_limit():
    assert meaning(FULL[["step", "state", "action", "terminated"]]) == CLEAN


def test_where_agents_pass_one_state_round_a_move_leads_to_their_next_turn():
    log = FULL.assign(agent=FULL.step % 2)
    found, implied = meaning(log), meaning(log.drop(columns="next_state"))
    assert [each[:-1] for each in found["0"]] == [each[:-1] for each in implied["0"]]
