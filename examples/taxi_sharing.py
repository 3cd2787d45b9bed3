"""Tabular agents of your own, on Gymnasium's Taxi, taking part in Sonder's sharing service.

python examples/taxi_sharing.py [RULE ...]

Each of four drivers only ever picks passengers up at one of the four stands. They share once, and
are then tested on passengers from all four.
"""

import sys

import gymnasium
import numpy as np
import ray

from sonder_cluster.startup import ray_session
from sonder_cluster.tabular.service import Contribution, Recorder, Sharing, SharingService

STATES, ACTIONS, STANDS = 500, 6, 4
RATE, DISCOUNT = 0.5, 0.99
TRAINING, TEST = 300, 50


class Driver:
    """Plain Q-learning. All that it adds for sharing is the recorder."""

    def __init__(self, stand, sharing):
        self.stand = stand
        self.env = gymnasium.make("Taxi-v3")
        self.env.reset(seed=stand)
        self.random = np.random.default_rng(stand)
        self.table = np.zeros((STATES, ACTIONS))
        self.recorder = Recorder(STATES, ACTIONS, sharing)

    def drive(self, trial, stand=None):
        state, _ = self.env.reset()
        while stand is not None and list(self.env.unwrapped.decode(state))[2] != stand:
            state, _ = self.env.reset()
        steps, terminated, truncated = 0, False, False
        while not (terminated or truncated):
            action = self.random.choice(
                np.flatnonzero(self.table[state] == self.table[state].max())
            )
            next_state, reward, terminated, truncated, _ = self.env.step(action)
            target = reward + (0 if terminated else DISCOUNT * self.table[next_state].max())
            self.table[state, action] += RATE * (target - self.table[state, action])
            self.recorder.record(trial, state, action, reward, next_state, terminated)
            state, steps = next_state, steps + 1
        return steps


def steps_per_fare(rule):
    sharing = Sharing(rule=rule)
    service = SharingService.remote(STANDS, (STATES, ACTIONS), sharing, discount=DISCOUNT)
    drivers = [Driver(stand, sharing) for stand in range(STANDS)]

    for number, driver in enumerate(drivers):
        for trial in range(TRAINING):
            driver.drive(trial, driver.stand)
        contribution = Contribution(driver.table, driver.recorder.experience(now=TRAINING))
        ray.get(service.submit.remote(number, contribution))
    ray.get(service.share.remote())
    for number, driver in enumerate(drivers):
        driver.table = ray.get(service.table.remote(number)).copy()
        driver.recorder.shared()

    return np.mean([driver.drive(TRAINING + trial) for driver in drivers for trial in range(TEST)])


if __name__ == "__main__":
    with ray_session():
        for rule in sys.argv[1:] or ["none", "discounted-experts", "trusted"]:
            print(f"{rule}: {steps_per_fare(rule):.1f} steps a fare")
