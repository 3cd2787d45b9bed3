"""A user's own environments and policies, for the tests to name as `own_code:...`."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec

import sonder_envs
from sonder_envs.games.symbols import PELLET
from sonder_policies.imagination.base import Imagination

LENGTH, ROUNDS = 5, 12


class Corridor(ParallelEnv):
    """Each agent walks a corridor of its own, and is paid 1 for stepping on its coin."""

    render_mode = None

    def __init__(self, look="vector", its_pay=1.0):
        self.metadata = {"is_parallelizable": True}
        self.possible_agents, self.look, self.pay = ["me", "you"], look, {"me": 1.0, "you": its_pay}

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observation_space(self, agent):
        return {
            "vector": spaces.Box(-LENGTH, LENGTH, (1,)),
            "symbols": spaces.Dict({"place": spaces.Tuple([spaces.Discrete(LENGTH)] * 2)}),
            "image": spaces.Box(0, 255, (4, 8 * LENGTH, 3), np.uint8),
            "unequal": spaces.Box(0, 1, (len(agent),)),
        }[self.look]

    def reset(self, seed=None, options=None):
        self.agents, self.round = list(self.possible_agents), 0
        self.random = np.random.default_rng(seed)
        self.places = {name: list(self.random.permutation(LENGTH)[:2]) for name in self.agents}
        return self.observations(), {name: {} for name in self.agents}

    def step(self, actions):
        rewards = dict.fromkeys(self.agents, 0.0)
        for name, place in self.places.items():
            place[0] = min(max(place[0] + 2 * actions[name] - 1, 0), LENGTH - 1)
            if place[0] == place[1]:
                rewards[name] = self.pay[name]
                place[1] = (place[0] + self.random.integers(2, LENGTH - 1)) % LENGTH
        self.round += 1
        flags = [dict.fromkeys(self.agents, flag) for flag in (False, self.round == ROUNDS)]
        self.agents = self.agents if self.round < ROUNDS else []
        return self.observations(), rewards, *flags, {name: {} for name in rewards}

    def observations(self):
        if self.look == "unequal":
            return {name: np.zeros(len(name), np.float32) for name in self.places}
        return {name: self.observe(*place) for name, place in self.places.items()}

    def observe(self, here, coin):
        if self.look == "symbols":
            return {"place": (here, coin)}
        if self.look == "image":
            cells = np.zeros((1, LENGTH, 3), np.uint8)
            cells[0, here, 0] = cells[0, coin, 1] = 255
            return cells.repeat(4, 0).repeat(8, 1)
        return np.float32([coin - here])


class Abrupt(Corridor):
    """It ends with a bonus of 100, and gives no last observation."""

    def step(self, actions):
        observations, rewards, _, over, infos = super().step(actions)
        if self.agents:
            return observations, rewards, over, over, infos
        return {}, dict.fromkeys(rewards, 100.0), over, dict.fromkeys(over, False), {}


class Unfinished(Imagination):
    """It forgets to imagine."""


def corridor(**arguments):
    return Corridor(**arguments)


def corridor_in_turns(**arguments):
    return parallel_to_aec(Corridor(**arguments))


def to_the_coin(observation):
    if isinstance(observation, dict):
        return int(observation["place"][1] > observation["place"][0])
    if observation.ndim == 3:
        return int(observation[0, :, 1].argmax() > observation[0, :, 0].argmax())
    return int(observation[0] > 0)


def nonsense(observation):
    return "left"


class BareGrid(ParallelEnv):
    """One of our games as a stranger might offer it: views alone, with no events or positions."""

    def __init__(self):
        text = sonder_envs.load_game("three-agents").text.split("[agents.third]")[0]
        text = text.replace("Q", ".").replace('eats = ["learner", "second", "third"]', "")
        self.game = sonder_envs.parallel_env(sonder_envs.Game(text.replace("= 250", "= 30")))
        self.possible_agents, self.action_space = self.game.possible_agents, self.game.action_space

    @property
    def agents(self):
        return self.game.agents

    def observation_space(self, agent):
        return spaces.Box(0, PELLET + 1, (5, 5), np.uint8)

    def reset(self, seed=None, options=None):
        return self.views(self.game.reset(seed)[0]), {}

    def step(self, actions):
        observations, *rest, _ = self.game.step(actions)
        return self.views(observations), *rest, {}

    def views(self, observations):
        return {name: seen["observation"][:25].reshape(5, 5) for name, seen in observations.items()}


def to_yellow(observation):
    """Walks to the nearest yellow pellet in view."""
    view = (
        observation["observation"][:25].reshape(5, 5)
        if isinstance(observation, dict)
        else observation
    )
    places = np.argwhere(view == PELLET + 1) - 2
    if not len(places):
        return 4
    down, across = places[np.abs(places).sum(1).argmin()]
    return (0 if across > 0 else 2) if across else (1 if down > 0 else 3)
