"""Small environments with seats of every kind. A seat is paid 1 for answering its cue."""

import os
import time

import numpy as np
from gymnasium import Env, spaces
from pettingzoo import AECEnv, ParallelEnv

BONUS = 0


class Cues(ParallelEnv):
    """Six rounds. `seats` has a name from KINDS for each agent. With `delay`, the cue that pays is
    that of so many rounds before."""

    def __init__(self, seats, delay=0, pause=0.0):
        self.kinds = {f"s{seat}": KINDS[kind] for seat, kind in enumerate(seats)}
        self.possible_agents, self.delay, self.pause = list(self.kinds), delay, pause

    def observation_space(self, agent):
        return self.kinds[agent].sees

    def action_space(self, agent):
        return self.kinds[agent].acts

    def reset(self, seed=None, options=None):
        self.random, self.agents, self.cues = np.random.default_rng(seed), list(self.kinds), []
        return self.deal(), {}

    def deal(self):
        self.cues.append(cue := int(self.random.integers(2)))
        return {name: kind.show(cue) for name, kind in self.kinds.items()}

    def step(self, actions):
        if self.pause:
            time.sleep(self.pause)
        cue, rewards = self.cues[max(0, len(self.cues) - 1 - self.delay)], {}
        for name, kind in self.kinds.items():
            assert actions[name] in kind.acts
            rewards[name] = float(np.array_equal(actions[name], kind.answers[cue])) + BONUS
        ended = dict.fromkeys(self.agents, len(self.cues) == 6)
        self.agents = [name for name in self.agents if not ended[name]]
        return self.deal(), rewards, ended, {}, {}


class Homes(Cues):
    """It is paid its process's id, but not in the episode by which a worker is checked."""

    def reset(self, seed=None, options=None):
        self.home = float(os.getpid()) if seed > 1000 else 0.0
        return super().reset(seed)

    def step(self, actions):
        seen, rewards, *rest = super().step(actions)
        return seen, rewards | {"s1": self.home}, *rest


class Kind:
    def __init__(self, sees, acts, answers, show=None):
        self.sees, self.acts, self.answers = sees, acts, answers
        self.show = show or (lambda cue: np.full(sees.shape, cue, sees.dtype))


def picture(shape, place, dtype=np.uint8):
    """A patterned ground, on which the cue lights one pixel."""
    ground = np.random.default_rng(0).integers(200, size=shape).astype(dtype)

    def show(cue):
        pixels = ground.copy()
        pixels[place] = 255 * cue
        return pixels

    return Kind(spaces.Box(0, 255, shape, dtype), spaces.Discrete(2), [0, 1], show)


KINDS = {
    "plain": Kind(spaces.Box(0, 1, (1,)), spaces.Discrete(2), [0, 1]),
    "offset": Kind(spaces.Box(0, 1, (3,)), spaces.Discrete(3, start=-5), [-3, -5]),
    "multi": Kind(spaces.Discrete(2), spaces.MultiDiscrete([2, 3], start=[1, 0]), [[2, 2], [1, 1]]),
    "wide": Kind(spaces.Discrete(2), spaces.Discrete(300), [299, 130]),
    "continuous": Kind(spaces.Box(0, 1, (2,)), spaces.Box(0, 1, (2,)), [[0, 0], [1, 1]]),
    "text": Kind(spaces.Text(5), spaces.Discrete(2), [0, 1], show=str),
    "rgb": picture((84, 84, 3), (41, 57, 1)),
    "first": picture((3, 20, 30), (2, 19, 29)),
    "grey": picture((33, 45), (32, 44), np.float32),
    "stacked": picture((2, 20, 24, 3), (1, 0, 5, 2)),
}


class Visitors(AECEnv):
    """`host` moves twice in a row. `guest` joins after the third move, moves three times in a
    row, and leaves. Each sees how many moves were made, and is paid that number for its own."""

    possible_agents, metadata = ("host", "guest"), {}
    ORDER = ("host",) * 3 + ("guest",) * 3 + ("host",) * 2

    def observation_space(self, agent):
        return spaces.Discrete(9)

    action_space = observation_space

    def observe(self, agent):
        return self.made

    def reset(self, seed=None, options=None):
        self.made, self.agents, self.agent_selection = 0, [], "host"
        self.rewards, self._cumulative_rewards, self.infos = {}, {}, {}
        self.terminations, self.truncations, self._skip_agent_selection = {}, {}, None
        self.admit("host")

    def admit(self, name):
        self.agents.append(name)
        self.rewards[name] = self._cumulative_rewards[name] = 0
        self.terminations[name], self.truncations[name], self.infos[name] = False, False, {}

    def step(self, action):
        if self.terminations[mover := self.agent_selection]:
            return self._was_dead_step(action)
        self._cumulative_rewards[mover], self.made = self.made, self.made + 1
        self.terminations[mover] = mover not in self.ORDER[self.made :]
        self.agent_selection = self.ORDER[self.made % len(self.ORDER)]
        if self.agent_selection not in self.agents:
            self.admit(self.agent_selection)
        self._deads_step_first()


class InTuples(Env):
    def __init__(self):
        self.game = Cues(["plain", "offset"])
        self.observation_space = spaces.Tuple([kind.sees for kind in self.game.kinds.values()])
        self.action_space = spaces.Tuple([kind.acts for kind in self.game.kinds.values()])

    def reset(self, seed=None, options=None):
        return tuple(self.game.reset(seed)[0].values()), {}

    def step(self, action):
        seen, paid, ended, *_ = self.game.step(dict(zip(self.game.kinds, action, strict=True)))
        return tuple(seen.values()), list(paid.values()), ended["s0"], False, {}
