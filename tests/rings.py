"""Experiences of a ring of states, and a share of them."""

import numpy as np

from sonder_cluster.tabular.exchange import Exchange
from sonder_policies.tabular.experience import Recorder
from sonder_policies.tabular.merging import Contribution
from sonder_policies.tabular.settings import Sharing

STATES, LEFT, RIGHT = 24, 0, 1
SHAPE = (STATES, 2)


def ring(goal=0, states=range(STATES), trials=range(12), turned=(), shut=None, noise=0.0, seed=0):
    """Steps on a ring, where each action is tried once a trial in each of these states."""
    random = np.random.default_rng(seed)
    for trial in trials:
        for state in (state for state in states if state != goal):
            for action in (LEFT, RIGHT):
                target = (state + (1 if action != (state in turned) else -1)) % STATES
                target = state if target == shut else target
                reward = (10.0 if target == goal else -1.0) + noise * random.normal()
                yield trial, state, action, reward, target, target == goal


def seen(*walks, now=100, sharing=None):
    recorder = Recorder(*SHAPE, sharing or Sharing())
    for walk in walks:
        for step in walk:
            recorder.record(*step)
    return recorder.experience(now)


def shared(*experiences, sharing=None):
    service = Exchange(len(experiences), SHAPE, sharing, discount=0.9)
    for agent, experience in enumerate(experiences):
        service.submit(agent, Contribution(np.zeros(SHAPE), experience))
    service.warning = service.share()
    return service


def near(goal, reach=3, **more):
    return ring(goal, [(goal + n) % STATES for n in range(-reach, reach + 1)], **more)
