"""A PettingZoo environment in which generosity costs the learner little, and gives much."""

from typing import ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Gifts(ParallelEnv):
    """Action 1 costs the giver 1, and pays the other 10. Each sees whether it just got a gift."""

    metadata: ClassVar = {"name": "gifts"}
    possible_agents: ClassVar = ["learner", "other"]
    render_mode = None

    def observation_space(self, agent):
        return spaces.Box(0, 1, (2,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.round = list(self.possible_agents), 0
        return self.show(dict.fromkeys(self.agents, 0)), {name: {} for name in self.agents}

    def step(self, actions):
        names, self.round = self.possible_agents, self.round + 1
        got = {"learner": int(actions["other"]), "other": int(actions["learner"])}
        self.agents = [] if (over := self.round == 8) else self.agents
        return (
            self.show(got),
            {name: 10.0 * got[name] - actions[name] for name in names},
            dict.fromkeys(names, False),
            dict.fromkeys(names, over),
            {name: {"events": ["gift"] * got[name]} for name in names},
        )

    def show(self, got):
        return {name: np.array([gift, self.round / 8], np.float32) for name, gift in got.items()}
