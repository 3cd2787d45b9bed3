import runpy
from pathlib import Path

import numpy as np
import pytest

from sonder_cluster.tabular.service import Contribution, Exchange, Recorder, Sharing
from sonder_envs.errors import InputError

TABLE, EXPERTNESS = np.ones((3, 2)), np.ones(3)


def experience(state=0, reward=1.0):
    recorder = Recorder(3, 2, Sharing())
    recorder.record(0, state, 0, reward, 1, True)
    return recorder.experience(1)


def submit_both(service):
    for agent in range(2):
        service.submit(agent, Contribution(TABLE * agent, expertness=EXPERTNESS * agent))


@pytest.mark.parametrize(
    ("agent", "contribution", "message"),
    [
        (1, (np.ones((2, 3)), None, EXPERTNESS), r"table has the shape \(2, 3\), not \(3, 2\)"),
        (1, (TABLE * [[9], [np.nan], [9]], None, EXPERTNESS), r"table holds nan at \(1, 0\)"),
        (1, ("table", None, EXPERTNESS), "not an array of numbers"),
        (1, (9 * TABLE, None, np.inf * EXPERTNESS), "expertness holds inf"),
        (1, (9 * TABLE, None, None), "needs agent 1's experience or expertness"),
        (1, (9 * TABLE, experience(state=3), None), "a state from 0 to 2"),
        (1, (9 * TABLE, experience(reward=np.nan), None), "reward holds nan"),
        (2, (9 * TABLE, None, EXPERTNESS), "no agent 2"),
    ],
)
def test_a_bad_contribution_is_refused_and_changes_nobodys_table(agent, contribution, message):
    service = Exchange(2, (3, 2), Sharing(rule="discounted-experts"))
    submit_both(service)
    service.share()
    submit_both(service)
    with pytest.raises(InputError, match=message):
        service.submit(agent, Contribution(*contribution))
    assert np.array_equal([service.table(0), service.table(1)], [TABLE, TABLE])
    service.share()
    assert np.array_equal([service.table(0), service.table(1)], [TABLE, TABLE])


def test_a_bare_table_or_a_bare_rule_is_explained():
    with pytest.raises(InputError, match="must submit a Contribution"):
        Exchange(2, (3, 2)).submit(0, TABLE)
    with pytest.raises(InputError, match=r"Sharing\(rule="):
        Exchange(2, (3, 2), "pooled")


@pytest.mark.parametrize("kind", [np.int8, np.uint64])
def test_states_of_any_whole_type_count_where_they_belong(kind):
    service, recorder = Exchange(2, (100, 2), Sharing(rule="visits")), Recorder(100, 2, Sharing())
    service.submit(0, Contribution(np.zeros((100, 2)), recorder.experience(0)))
    recorder.record(0, 99, 1, 1.0, 0, True)
    seen = recorder.experience(0)
    service.submit(1, Contribution(np.ones((100, 2)), seen._replace(state=seen.state.astype(kind))))
    service.share()
    assert np.argwhere(service.take(0)).tolist() == [[99, 1]]
    with pytest.raises(InputError, match="it was taken"):
        service.table(0)


def test_a_share_waits_for_everyone():
    service = Exchange(3, (3, 2))
    submit_both(service)
    with pytest.raises(InputError, match=r"before agents \[2\] have submitted"):
        service.share()
    with pytest.raises(InputError, match="nothing has been shared"):
        service.table(0)


def test_pooled_cannot_do_without_experience():
    with pytest.raises(InputError, match="pooled needs agent 0's experience"):
        submit_both(Exchange(2, (3, 2), Sharing(rule="pooled")))


@pytest.mark.parametrize("rule", ["most-expert", "pooled"])
def test_no_two_tables_alias(rule):
    service, table = Exchange(2, (3, 2), Sharing(rule=rule)), TABLE.copy()
    for agent in range(2):
        service.submit(agent, Contribution(table, experience()))
    table[:] = 7
    service.share()
    service.table(0)[:] = 7
    assert service.table(0)[0, 0] == service.table(1)[0, 0] == 1


def test_the_taxi_example_gains_from_the_service(local_ray):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "taxi_sharing.py"))
    # A driver that knows one stand of four takes over 100 steps a fare; the best take about 13.
    assert example["steps_per_fare"]("discounted-experts") < 16
