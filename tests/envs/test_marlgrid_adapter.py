import importlib.util
import pickle
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test
from pettingzoo.utils import parallel_to_aec

from sonder_envs import InputError, from_marlgrid, import_marlgrid

TURN, FORWARD, GOAL = 0, 2, 3
REAL = pytest.mark.skipif(not importlib.util.find_spec("marlgrid"), reason="needs MarlGrid")


def box(high, shape, dtype):
    low = np.zeros(shape, dtype)
    return SimpleNamespace(low=low, high=low + high, shape=shape, dtype=np.dtype(dtype))


class Corridor:
    """Agents walk to a goal, with MarlGrid's habits: lists, wide types and lasting headings."""

    def __init__(self, style):
        self.style, self.max_steps, self.step_count = style, 6, 0
        self.np_random = np.random.RandomState(0)
        space = box(255, (3, 3, 3), np.uint8)
        if style == "rich":
            parts = {"pov": space, "position": box(1, (2,), np.float32)}
            space = SimpleNamespace(spaces=parts | {"orientation": SimpleNamespace(n=4)})
        self.agents = [
            SimpleNamespace(
                observation_space=space,
                action_space=SimpleNamespace(n=3),
                view_size=3,
                recursive_subclasses=lambda: range(9),
                dir=0,
            )
            for _ in range(2)
        ]

    def reset(self):
        self.step_count, self.light = 0, self.np_random.randint(1, 200)
        for agent in self.agents:
            agent.pos, agent.done = 0, False
        return self.observations()

    def step(self, actions):
        self.step_count, rewards = self.step_count + 1, np.zeros(2)
        for index, (agent, action) in enumerate(zip(self.agents, actions, strict=True)):
            if not agent.done:
                agent.dir, agent.pos = (agent.dir + (action == TURN)) % 4, agent.pos + action // 2
                agent.done = rewards[index] = agent.pos == GOAL
        done = self.step_count >= self.max_steps or all(agent.done for agent in self.agents)
        return self.observations(), rewards, done, {}

    def observations(self):
        seen = [
            {
                "pov": np.full((3, 3, 3), self.light + agent.dir, np.int64),
                "position": np.array([agent.pos / GOAL, 0]),
                "orientation": agent.dir,
            }
            for agent in self.agents
        ]
        return seen if self.style == "rich" else [parts["pov"] for parts in seen]

    def gen_obs_grid(self, agent):
        by_column = np.ones((3, 3, 3), np.uint8)
        by_column[2, 0, 0] = 5 + agent.dir
        return SimpleNamespace(encode=lambda visible: by_column), None

    def render(self, mode):
        return np.ones((8, 8, 3), np.int64)


def real(style):
    envs = import_marlgrid()
    extras = dict.fromkeys(["observe_position", "observe_orientation", "observe_rewards"], True)
    agents = [
        {"color": colour, "view_size": 5, "view_offset": 1, "observation_style": style, **extras}
        for colour in ("red", "prestige")
    ]
    return envs.ClutteredMultiGrid(agents=agents, grid_size=6, n_clutter=2, max_steps=60)


@pytest.mark.parametrize("build", [Corridor, pytest.param(real, marks=REAL)])
@pytest.mark.parametrize("style", ["image", "rich", "symbolic"])
def test_pettingzoos_own_tests_pass_and_a_seed_repeats_its_episode(build, style):
    def make():
        return from_marlgrid(build(style.replace("symbolic", "image")), style == "symbolic")

    def episode(seed):
        chance, frames = np.random.default_rng(0), [env.reset(seed=seed)]
        while env.agents:
            frames.append(env.step({agent: chance.integers(3) for agent in env.agents}))
        return pickle.dumps(frames)

    env = make()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        # An agent that has reached the goal sees nothing.
        warnings.filterwarnings("ignore", "Observation numpy array is all zeros")
        parallel_api_test(env)
        api_test(parallel_to_aec(env))
        parallel_seed_test(make)
    assert episode(1) == episode(1)
    assert (env.render().dtype, env.render().ndim) == (np.uint8, 3)


def test_an_agent_that_finishes_leaves_and_the_other_runs_out_of_time():
    env = from_marlgrid(SimpleNamespace(unwrapped=Corridor("image")))
    env.reset()
    for _ in range(GOAL):
        _, rewards, terminated, _, _ = env.step({"agent_0": FORWARD, "agent_1": TURN})
    assert (rewards["agent_0"], terminated["agent_0"], env.agents) == (1, True, ["agent_1"])
    for _ in range(3):
        _, _, terminated, truncated, _ = env.step({"agent_1": TURN})
    assert (terminated, truncated, env.agents) == ({"agent_1": False}, {"agent_1": True}, [])


def test_symbols_come_in_rows():
    seen, _ = from_marlgrid(Corridor("image"), symbolic=True).reset()
    assert seen["agent_0"][0].tolist() == [1, 1, 5]


def test_mistakes_are_explained():
    with pytest.raises(InputError, match="str is not a MarlGrid environment"):
        from_marlgrid("MarlGrid-2AgentEmpty9x9-v0")
    env = from_marlgrid(Corridor("image"))
    env.reset()
    with pytest.raises(InputError, match="'agent_1' cannot take the action 3"):
        env.step({"agent_0": 0, "agent_1": 3})
