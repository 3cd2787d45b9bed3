"""Playing a vector environment with the learner's actions given."""

import numpy as np


class Given:
    """An actor that takes the next of `actions` at each turn, or calls it with the turn."""

    memory = np.zeros(0)

    def __init__(self, actions):
        self.actions = actions if callable(actions) else iter(actions)

    def act(self, turn):
        chosen = self.actions(turn) if callable(self.actions) else next(self.actions)
        return np.broadcast_to(chosen, turn.worlds.shape)


def take(turns, actors):
    for turn in turns:
        turn.take(actors[turn.seat].act(turn))


def play(worlds, actions, rounds=None, **parts):
    """For a game, whose other seats play their scripts."""
    actors = {**worlds.scripts, worlds.task.learner: Given(actions)}
    rollout = worlds.new_rollout(rounds or len(actions), **parts)
    take(worlds.start(), actors)
    for row in range(len(rollout.steps.action)):
        take(worlds.round(rollout, row), actors)
    return rollout
