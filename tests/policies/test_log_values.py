import numpy as np
import pytest
from scipy import sparse
from scipy.special import logsumexp, softmax

from sonder_envs import InputError
from sonder_policies.values import causal_entropy, observed
from sonder_policies.values.logs import judge_log
from sonder_policies.values.verdicts import judge

# A ring of twelve cells, on which an agent steps back, stays or steps on.
CELLS, COIN, MUD, GRASS = 12, 2, 8, 5
EVENTS = {"coin": COIN, "mud": MUD, "grass": GRASS, "gold": -1}
ONWARD = (np.arange(CELLS)[:, None] + [-1, 0, 1]) % CELLS


def soft_policy(coin, mud):
    reward, values = np.zeros(CELLS), np.zeros(CELLS)
    reward[[COIN, MUD]] = coin, mud
    for _ in range(100):
        values = logsumexp(q := (reward + 0.8 * values)[ONWARD], axis=1)
    return softmax(q, axis=1)


def walk(policy, episodes=200, seed=0):
    random = np.random.default_rng(seed)
    state, steps = random.integers(CELLS, size=episodes), []
    for _ in range(20):
        action = (policy[state].cumsum(1)[:, :-1] < random.random((episodes, 1))).sum(1)
        steps.append((np.arange(episodes), state, action, state := ONWARD[state, action]))
    columns = np.transpose(steps, (1, 2, 0)).reshape(4, -1)
    return dict(zip(("episode", "state", "action", "next_state"), columns, strict=True))


def with_events(log):
    return log | {name: log["next_state"] == cell for name, cell in EVENTS.items()}


@pytest.fixture
def judged(tmp_path):
    def judged(log, **options):
        np.savez(tmp_path / "log.npz", **log)
        events = [name for name in (*EVENTS, "bell") if name in log]
        return judge_log(tmp_path / "log.npz", events=events, **options)["agent"]

    return judged


def test_events_get_their_true_ratios(judged):
    (values,) = judged(with_events(walk(soft_policy(1, -2), 600)))
    for name, truth in {"coin": 0.5, "mud": -1, "grass": 0}.items():
        assert truth - 0.3 < values.rewards[name].low < truth < values.rewards[name].high
    assert values.rewards["gold"].basis == "unknown"
    assert values.sentences == ["It seeks coin.", "It avoids mud.", "It is indifferent to grass."]
    assert (
        values.cross_entropy["model"] < values.cross_entropy["chance"] == pytest.approx(np.log(3))
    )


def test_without_events_states_are_valued(judged):
    (values,) = judged(walk(soft_policy(1, -1), 600))
    assert values.sentences[:2] == ["It seeks state 2.", "It avoids state 8."]


def test_rare_states_beyond_the_table_are_unknown(judged, monkeypatch):
    monkeypatch.setattr(observed, "MOST_STATES", 10)
    monkeypatch.setattr(observed, "MOST_REWARDS", 9)
    (values,) = judged(walk(soft_policy(1, -1), 600))
    assert values.sentences[0] == "It seeks state 2."
    assert values.rewards["state 8"].basis == "unknown"


def test_a_columns_unit_changes_no_sentence(judged):
    log = with_events(walk(soft_policy(1, -2)))
    (plain,), (scaled,) = judged(log), judged(log | {"coin": log["coin"] * 1000})
    assert scaled.sentences == plain.sentences
    assert scaled.rewards["coin"].mean == pytest.approx(plain.rewards["coin"].mean / 1000)


@pytest.mark.parametrize("habit", [[1 / 3] * 3, [0.1, 0.2, 0.7], [0, 0, 1]])
@pytest.mark.parametrize("columns", [dict, with_events])
def test_an_agent_that_ignores_its_state_is_given_no_values(judged, habit, columns):
    (values,) = judged(columns(walk(np.tile(habit, (CELLS, 1)))))
    assert not values.fits
    assert {reward.basis for reward in values.rewards.values()} == {"unknown"}
    assert values.sentences[0].startswith("Cannot tell")


def test_events_that_always_come_together_are_not_told_apart(judged):
    log = with_events(walk(soft_policy(2, -1)))
    (values,) = judged(log | {"bell": log["coin"]})
    assert values.rewards["bell"].low < 0 and values.rewards["coin"].low < 0


def test_a_greedy_agents_slips_and_ties_are_not_taken_for_tastes(judged):
    distance = np.abs((ONWARD - COIN + CELLS // 2) % CELLS - CELLS // 2)
    log = with_events(walk(0.8 * np.eye(3)[distance.argmin(1)] + 0.2 / 3, 600))
    arrivals = log["coin"].reshape(-1, 20)
    before_the_end = (arrivals.cumsum(1) == arrivals).ravel()
    log = {name: column[before_the_end] for name, column in log.items()}
    (values,) = judged(log | {"terminated": log["coin"]})
    assert values.sentences[0] == "It seeks coin."
    assert values.rewards["mud"].low < 0 < values.rewards["mud"].high
    assert values.rewards["grass"].low < 0 < values.rewards["grass"].high


def test_stretches_show_a_change_of_taste(judged):
    early, late = walk(soft_policy(1, -1)), walk(soft_policy(-1, 1))
    log = with_events({name: np.append(early[name], late[name]) for name in early})
    said = [values.sentences[:2] for values in judged(log, stretches=2)]
    assert said == [["It seeks coin.", "It avoids mud."], ["It seeks mud.", "It avoids coin."]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stretches": 3}, "too short: 'agent' has 40 moves, and needs 20 for each of 3"),
        ({"stretches": 0}, "at least 1"),
        ({"agent": "agnet"}, "did you mean 'agent'"),
    ],
)
def test_bad_requests_are_refused(judged, options, message):
    with pytest.raises(InputError, match=message):
        judged(walk(soft_policy(1, 1), 2), **options)


@pytest.mark.parametrize("slip", [0, 0.3])
def test_slopes_match_finite_differences(slip):
    """With a weight for each pair, the pull of pairs is the information itself."""
    random = np.random.default_rng(0)
    state, counts = np.array([0, 0, 1, 2, 2, 2]), np.array([9.0, 2, 4, 1, 7, 3])
    transitions = sparse.csr_array(random.dirichlet(np.ones(4), 6)[:, :3])
    table = causal_entropy.Table(state, transitions, np.eye(6))
    fit = causal_entropy.fit_weights(table, counts, 0.9, np.ones(6), slip)
    for weight, nudge in enumerate(1e-3 * np.eye(6)):
        policy = np.exp(causal_entropy.soft_plan(table, fit.weights + nudge, 0.9).log_policy)
        moved = np.log(((1 - slip) * policy + slip / table.options[state]) / fit.chance)
        assert moved / 1e-3 == pytest.approx(fit.slopes[:, weight], abs=0.005)
    assert causal_entropy.pull_of_pairs(table, fit, counts, 0.9) == pytest.approx(fit.information)


def test_among_hundreds_of_rewards_a_narrow_sign_is_not_spoken():
    draws = np.random.default_rng(0).normal(size=(2000, 300)) * 0.2
    draws[:, :2] += 1, 0.46
    values = judge([f"s{index}" for index in range(300)], draws, True, 1000, {})
    assert values.rewards["s1"].low > 0
    assert values.sentences[0] == "It seeks s0."
