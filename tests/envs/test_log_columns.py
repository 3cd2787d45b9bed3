"""No column is guessed to be an event, and none that may name the agent is dropped."""

import re

import numpy as np
import pandas as pd
import pytest

from sonder_envs import InputError
from walks import EVENTS, meaning, offered, pair, walk

ONE, TWO = walk(), pair()
ALONE, APART = meaning(ONE, events=EVENTS), meaning(TWO, events=EVENTS)
STATES = ONE.drop(columns=EVENTS)
RANDOM = np.random.default_rng(0)
LAYOUTS = {
    "turns": lambda log: log,
    "blocks": lambda log: log.sort_values("who", kind="stable"),
    "blocks in episodes": lambda log: log.sort_values(["episode", "who"], kind="stable"),
    "any order in a round": lambda log: log.sample(frac=1, random_state=0).sort_values(
        ["episode", "step"], kind="stable"
    ),
}
EXTRAS = {
    "a reaction time": RANDOM.lognormal(0, 0.3, len(ONE)),
    "one in milliseconds": RANDOM.lognormal(6, 0.3, len(ONE)).round(),
    "one that is often missed": np.where(np.arange(len(ONE)) % 3, np.sqrt(ONE.index), np.nan),
    "an even one": RANDOM.integers(200, 900, len(ONE)),
    "a reward": ONE.cheese - ONE.shock,
    "a reward with a cost": ONE.cheese - ONE.shock - 0.1,
    "a row's number": np.arange(len(ONE)),
}


def refusal(log, **said):
    with pytest.raises(InputError) as error:
        meaning(log, **said)
    return error.value


def test_the_clean_logs_hold_what_was_played():
    assert list(map(len, APART["bob"])) == [12] * 40
    assert APART["ann"] == ALONE["agent"]
    assert (
        sum(move[4].get("cheese", 0) for each in APART["ann"] for move in each) == ONE.cheese.sum()
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("labels", [("ann", "bob"), (0, 1), (1, -1), (0.1, 0.5), (False, True)])
def test_a_column_that_names_the_agent_is_asked_about_and_then_parts_them(layout, labels):
    log = LAYOUTS[layout](pair("who", labels)).reset_index(drop=True)
    for said in ({}, {"events": EVENTS}):
        error = refusal(log, **said)
        assert re.search(r"who .*may name the agent", str(error))
        assert offered(error) == {"events": EVENTS, "columns": {"agent": "who"}}
    assert list(map(meaning(log, **offered(error)).get, map(str, labels))) == list(APART.values())


@pytest.mark.parametrize("name", ["id", "seed", "index", "", "Unnamed: 0", "date of birth"])
def test_no_name_gets_the_agents_column_dropped(name):
    labels = ("2020-01-05", "2021-03-04") if "date" in name else (3, 4)
    log = pair(name, labels).sort_values(name, kind="stable").reset_index(drop=True)
    assert "may name the agent" in str(refusal(log, events=EVENTS))


def test_crowds_merged_cells_and_a_second_name_are_asked_about():
    crowd = pd.concat(walk(3, seed).assign(rat=seed) for seed in range(30))
    merged = ONE.assign(rat=["ann", *[""] * 239, "bob", *[""] * 239])
    for log in (
        crowd.sort_values(["episode", "step"], kind="stable"),
        ONE.assign(rat=ONE.episode + 100),
        merged,
        crowd.assign(rat=pd.to_datetime(crowd.rat, unit="D")),
        TWO.assign(rat=TWO.episode // 20),
        ONE.assign(agent="mouse", rat=ONE.episode // 20),
    ):
        assert re.search("rat .*may name the agent", str(refusal(log, events=EVENTS)))


def test_the_guess_parts_a_crowd_and_irregular_turns_but_not_by_a_coin_or_the_action():
    crowd = pd.concat((walk(3, seed).assign(who=seed) for seed in range(30)), ignore_index=True)
    for log in (crowd, LAYOUTS["any order in a round"](pair("who", (0, 1)))):
        error = refusal(log.drop(columns="step").reset_index(drop=True))
        assert offered(error) == {"events": EVENTS, "columns": {"agent": "who"}}
    for more in (RANDOM.choice(["heads", "tails"], len(ONE)), ONE.action.map("key {}".format)):
        assert offered(refusal(ONE.assign(more=more)))["columns"] == {"ignore": "more"}


@pytest.mark.parametrize("extra", EXTRAS)
def test_a_column_that_cannot_name_the_agent_is_left_out_once_the_events_are_named(extra):
    log, bare = (each.assign(more=EXTRAS[extra]) for each in (ONE, STATES))
    assert offered(refusal(log)) == {"events": EVENTS, "columns": {"ignore": "more"}}
    assert offered(refusal(bare)) == {"events": [], "columns": {"ignore": "more"}}
    assert meaning(log, events=EVENTS) == ALONE
    assert meaning(bare, events=[]) == meaning(STATES)


def test_a_running_total_and_a_second_mark_of_endings_cannot_name_the_agent():
    log = ONE.assign(score=ONE.groupby("episode").cheese.cumsum(), is_last=ONE.truncated)
    assert meaning(log, events=EVENTS) == ALONE


def test_a_column_of_words_may_hold_the_events():
    log = STATES.assign(found=np.select([ONE.cheese > 0, ONE.shock > 0], EVENTS, ""))
    assert meaning(log, **offered(refusal(log))) == ALONE


def test_what_libraries_add_and_what_never_varies_needs_no_option():
    usual = {"rews": ONE.cheese, "log_probs": -ONE.step, "episode_starts": ONE.step == 0}
    log = STATES.assign(**usual, agent_id=None, rat=3, note="calm", seed=ONE.episode * 7)
    renamed = log.rename(columns={"next_state": "next.state", "terminated": "Terminals"})
    assert meaning(renamed) == meaning(STATES)
    assert meaning(pair("agent_id"), events=EVENTS) == APART


@pytest.mark.parametrize(
    "events", ["cheese,shock", ["cheese", "shock"], ("Cheese, shock", "shock"), pd.Index(EVENTS)]
)
def test_events_may_be_named_in_any_usual_way(events):
    assert meaning(ONE, events=events) == ALONE


def test_any_columns_may_be_given_their_roles():
    names = {"episode": "run", "step": "tick, n", "action": "choice", "truncated": "time's up"}
    log = ONE.rename(columns=names).assign(x=ONE.state // 4, y=ONE.state % 4, day=ONE.episode % 2)
    assert "Its columns are run, tick, n, state, choice" in str(refusal(log))
    roles = {"episode": "run", "time": "tick, n", "action": "choice", "truncated": "time's up"}
    assert meaning(log, events=EVENTS, columns=roles | {"ignore": "x,y,day"}) == ALONE
    roles |= {"state": ["x", "y"], "next_state": None, "ignore": "state,next_state", "agent": None}
    first, second, *_ = meaning(log, events=[], columns=roles)["agent"][0]
    assert first[2] == second[0] == "({} {})".format(*divmod(ONE.state[1], 4))


@pytest.mark.parametrize(
    ("said", "message"),
    [
        ({"events": "chese"}, "unknown column 'chese'; did you mean 'cheese'?"),
        (
            {"columns": {"cheese": "agent"}},
            "'cheese' is no role for a column; the role comes first",
        ),
        ({"columns": ["agent"]}, "columns must be a dict"),
        ({"events": EVENTS, "columns": {"ignore": "shock"}}, "as an event and as ignore"),
        ({"columns": {"done": EVENTS}}, "the role done takes one column"),
    ],
)
def test_a_mistaken_option_is_refused(said, message):
    assert message in str(refusal(ONE, **said))
