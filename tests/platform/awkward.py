"""An environment with one awkward trait at a time, and policies for it, named as `awkward:...`."""

import functools
import itertools
import random

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec

SHARED = {name: np.zeros(2) for name in "ab"}
STEPS = [0]


class Guess(ParallelEnv):
    """Ten tosses of a hidden coin, and 1 for each right guess. An agent sees [round, cue]."""

    possible_agents, render_mode = ("a", "b"), None

    def __init__(self, trait=None, after=0):
        self.trait, self.after, self.metadata = trait, after, {}

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observation_space(self, agent):
        return spaces.Dict(view=spaces.Box(-np.inf, np.inf, (2,), np.float64))

    def reset(self, seed=None, options=None):
        self.agents, self.round = ["a", "b"], 0
        self.random = np.random.default_rng([seed, 0] if self.trait == "pair" else seed)
        if self.trait in ("numpy", "random"):
            self.random = np.random if self.trait == "numpy" else random
            self.random.seed(seed)
        self.cue = (seed or 0) % 2
        return self.observations(), self.infos()

    def step(self, actions):
        STEPS[0] += 1
        self.round, coin = self.round + 1, int(self.random.random() >= 0.5)
        right = {"count": (self.round - 1) % 3 % 2, "cue": self.cue}.get(self.trait, coin)
        rewards = {name: float(actions[name] == right) for name in "ab"}
        if self.trait in ("cost", "constant"):
            rewards = {name: -1.0 if self.trait == "cost" else 3 + actions[name] for name in "ab"}
        observations = self.observations()
        if STEPS[0] > self.after:
            if self.trait == "raise":
                raise ValueError("it broke")
            rewards["b"] = {"nan": np.nan, "huge": 1e39, "two": [1, 2]}.get(
                self.trait, rewards["b"]
            )
            if self.trait == "infinity":
                observations["b"]["view"][1] = np.inf
        if self.trait in ("listed", "numbered"):
            paid = list(rewards.values())
            rewards = paid if self.trait == "listed" else dict(enumerate(paid))
        self.agents = self.agents if self.round < 10 else []
        flags = dict.fromkeys("ab", not self.agents), dict.fromkeys("ab", False)
        return observations, rewards, *flags, self.infos()

    def observations(self):
        view = [1, 1] if self.trait == "constant" else [self.round, self.cue * (self.round == 0)]
        if self.trait == "shared":
            SHARED["a"][:] = SHARED["b"][:] = view
            return {name: {"view": SHARED[name]} for name in "ab"}
        return {name: {"view": np.array(view, float)} for name in "ab"}

    def infos(self):
        mask = {"masked": [0, 1], "stuck": [0, 0], "long mask": [1, 1, 1]}.get(self.trait)
        return {name: {"action_mask": mask} if mask else {} for name in "ab"}


class Unseeded(Guess):
    def reset(self):
        return super().reset(0)


def in_turns(**arguments):
    return parallel_to_aec(Guess(**arguments))


@functools.cache
def singleton():
    return Guess()


def zero(observation):
    return 0


def first_legal(observation, action_mask):
    return action_mask.argmax()


def by_numpy(observation):
    return int(np.random.random() >= 0.5)


def by_random(observation):
    return int(random.random() >= 0.5)


OWN_GENERATOR, OWN_SPACE, CALLS = np.random.default_rng(), spaces.Discrete(2), []


def by_own_generator(observation):
    CALLS.append(None)
    return int(OWN_GENERATOR.random() >= 0.5)


def by_space(observation):
    return OWN_SPACE.sample()


def by_entropy(observation):
    return int(np.random.default_rng().integers(2))


@functools.cache
def _parity(number):
    return number % 2


def cached(observation):
    return _parity(int(observation["view"][0]))


class Counting:
    def __init__(self):
        self.count = -1

    def __call__(self, observation):
        self.count += 1
        return self.count % 3 % 2


def _recalling():
    cue = np.zeros(1, int)

    def recall(observation):
        if observation["view"][0] == 0:
            cue[0] = observation["view"][1]
        return cue[0] if observation["view"][0] == 9 else 0

    return recall


an_object, a_method, a_closure = Counting(), Counting().__call__, _recalling()
# One test plays its own as a function, which uses its memory up.
another_object = Counting()
TURNS, LAST = itertools.cycle([0, 1, 1]), 0


def restarting(observation):
    restarting.count = restarting.count + 1 if observation["view"][0] else 0
    return restarting.count % 3 % 2


def an_iterator(observation):
    return next(TURNS)


def a_global(observation):
    global LAST
    LAST = LAST if random.random() < 0.75 else random.randrange(2)
    return LAST
