from pathlib import Path

import numpy as np
import pytest

from sonder_envs.mazes.rules import OUTCOMES, arrive
from sonder_envs.mazes.settings import MazeSettings, resolve_maze
from sonder_envs.mazes.streams import TRAINING, stream_for
from sonder_envs.mazes.world import World
from sonder_policies.tabular import agent as agent_module
from sonder_policies.tabular.agent import Agent
from sonder_policies.tabular.experience import Recorder
from sonder_policies.tabular.q_learning import (
    Parameters,
    Stint,
    boltzmann_action,
    greedy_action,
    run_trial,
)
from sonder_policies.tabular.settings import Learning, Sharing
from sonder_policies.tabular.unknowns import GUESSED

WORLD = World(resolve_maze(MazeSettings(map="S..#\n.#..\n...G"), Path(), "test"))
OPEN = WORLD.obstacles([0], range(1))
LUCKS = (np.arange(1200) + 0.5) / 1200


def train(trials, seeds=range(1), decay=1.0, learns=True, **learning):
    agent = Agent(0, WORLD.rules, Learning(**learning), decay, seeds, timed=decay == 1)
    stint = Stint(0, TRAINING, 0, 0, trials.start, len(trials))
    steps, _ = agent.run(OPEN, stint, learns=learns, remembers=True)
    return agent, steps


def as_dictionary(experience):
    return dict(zip(zip(*experience[2:7], strict=True), experience.count, strict=True))


# At 0.001 the weights are rebased every 33 trials, and with one row the counts have to grow.
@pytest.mark.parametrize("decay", [1.0, 0.85, 0.001])
def test_the_kernel_learns_and_counts_as_a_plain_loop_does(decay, monkeypatch):
    monkeypatch.setattr(agent_module, "FIRST_ROWS", 1)
    trials = range(-70, -5)
    agent, _ = train(trials, range(7, 8), decay)
    table, stepped = np.zeros((2, WORLD.maze.states, 4))
    recorder = Recorder(*table.shape, Sharing(decay=decay) if decay < 1 else Sharing())
    trail, parameters = np.empty((1000, 2), np.uint32), Parameters(0.5, 0.99, 0.0)
    for trial in trials:
        stream = np.uint64(stream_for(7, TRAINING, 0, 0, trial))
        steps, *_ = run_trial(WORLD.rules, OPEN[0], trial, 0, stream, stepped, parameters, trail)
        for state, event in trail[:steps].tolist():
            action, outcome = divmod(event, OUTCOMES)
            after, reward, done = arrive(WORLD.rules, state, outcome)
            target = reward + 0.99 * table[after].max() * (not done)
            table[state, action] = 0.5 * table[state, action] + 0.5 * target
            recorder.record(trial, state, action, reward, after, done)
    assert agent.table[0] == pytest.approx(table)
    ours, plain = agent.experience(0), recorder.experience(0)
    assert as_dictionary(ours) == pytest.approx(as_dictionary(plain), rel=1e-9, abs=0)
    if decay == 1:
        for column in range(ours.timing.shape[1]):
            timed = [
                as_dictionary(each._replace(count=each.timing[:, column])) for each in (ours, plain)
            ]
            assert timed[0] == pytest.approx(timed[1], rel=1e-5)
    assert ours.trials == pytest.approx(plain.trials, rel=1e-9, abs=0)


@pytest.mark.parametrize("learning", [{}, {"temperature": 0.5}, {"initial_q": "random"}])
def test_agents_learn_a_nearly_optimal_route(learning):
    _, steps = train(range(300), range(50), **learning)
    optimum = WORLD.optimal_steps(OPEN, range(1)).item()
    assert steps[:, 0].mean() > 2 * optimum
    assert 0.98 * optimum < steps[:, -50:].mean() < 1.3 * optimum


def test_a_seed_gives_the_same_whatever_runs_beside_it():
    together, alone = (train(range(20), seeds)[0].table for seeds in (range(3), range(2, 3)))
    assert np.array_equal(together[2], alone[0])
    assert not np.array_equal(together[1], alone[0])


def test_without_learning_the_table_stays():
    assert not train(range(3), learns=False)[0].table.any()


def test_ties_are_broken_evenly():
    table = np.array([[2.0, 1, 2, 2]])
    chosen = [greedy_action(table, 0, luck) for luck in LUCKS]
    assert np.bincount(chosen).tolist() == [400, 0, 400, 400]


def test_boltzmann_selection_is_a_softmax_that_does_not_overflow():
    table = 2 * np.log([[1.0, 2, 3, 6]]) + 1e4
    chosen = [boltzmann_action(table, 0, 2.0, luck) for luck in LUCKS]
    assert np.bincount(chosen).tolist() == [100, 200, 300, 600]


def test_a_table_is_dropped_at_a_wrong_guess_and_a_rewind_brings_it_back():
    agent, _ = train(range(1))
    agent.table[:] = 50
    agent.table[0, 0] = GUESSED
    agent.keep()
    tables = []
    for start in (0, int(np.flatnonzero(WORLD.rules.is_goal)[0])):
        agent.rewind()
        agent.run(OPEN, Stint(0, TRAINING, 0, start, 0, 1), learns=False, remembers=False)
        tables.append(agent.table.copy())
    assert not tables[0].any()
    assert (tables[1][0, 1:] == 50).all()
