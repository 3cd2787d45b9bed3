"""Drawn PettingZoo environments: Sonder's batch must hold what a plain loop sees."""

import random
import sys

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseWrapper, parallel_to_aec
from pettingzoo.utils.wrappers import MultiEpisodeEnv, MultiEpisodeParallelEnv
from pettingzoo.utils.wrappers import OrderEnforcingWrapper as InOrder

from driving import Given, take
from sonder_envs.adapters import random_play
from sonder_envs.adapters.probing import Request, probe
from sonder_envs.adapters.vector_env import PettingZooVectorEnv

ACTIONS, LEVELS, WORLDS, ROUNDS = 3, 8, 3, 20
# A dtype, and the offset and the unit of what is observed.
NUMBERS = [
    ("float32", 0, 0.25),
    ("float64", 1e12, 0.125),
    ("float64", 0, 1e-60),
    ("int64", 2**62, 1),
    ("uint64", 2**63, 1),
    ("uint8", 240, 2),
    ("int8", -128, 36),
    ("float16", -60000, 16000),
    ("bool", 0, 1),
]


def draw_design(seed):
    draw = random.Random(seed)
    names = ["a", "b", "c"][: draw.choice([2, 3])]
    return {
        "names": names,
        "learner": draw.choice(names),
        "api": ["parallel", "converted", "turns"][seed % 3],
        "numbers": NUMBERS[seed // 3 % len(NUMBERS)],
        "image": draw.random() < 0.3,
        "mask": draw.choice([None, "observation", "info"]),
        "reuses": draw.random() < 0.6,
        "lengths": draw.choice(["fixed", "varying", "apart", "apart"]),
        "max_rounds": draw.choice([3, 4, 1000]),
        "wrapper": draw.choice([None, "episodes", "doubled"]),
        "chance": draw.choice(["own", "own", "numpy", "random"]),
        "pay": draw.choice([float, np.float32, lambda reward: np.array([reward])]),
    }


class Rules:
    render_mode = None

    def __init__(self, design):
        self.design, self.possible_agents, self.metadata = design, design["names"], {}
        self.dtype, self.offset, self.unit = design["numbers"]
        self.is_image = design["image"] and self.dtype not in ("bool", "int8")
        self.shape = (32, 2, 3) if self.is_image else (3,)
        self.buffers = {}

    def action_space(self, agent):
        return spaces.Discrete(ACTIONS)

    def observation_space(self, agent):
        box = spaces.Box(0, 255 if self.is_image else 1, self.shape, self.dtype)
        return spaces.Dict(view=box, clock=spaces.Discrete(9, start=10**9 + 1))

    def roll(self, count):
        kind = self.design["chance"]
        return int({"own": self.own, "numpy": np.random, "random": random}[kind].random() * count)

    def begin(self, seed):
        self.own, self.agents = random.Random(seed), list(self.possible_agents)
        if self.design["chance"] != "own":
            {"numpy": np.random, "random": random}[self.design["chance"]].seed(seed)
        shared = 5 if self.design["lengths"] == "fixed" else 2 + self.roll(6)
        apart = self.design["lengths"] == "apart"
        self.lives = {name: 2 + self.roll(6) if apart else shared for name in self.agents}
        self.dies = {name: bool(self.roll(2)) for name in self.agents}
        self.moves, self.levels = dict.fromkeys(self.agents, 0), {}
        for name in self.agents:
            self.deal(name)

    def deal(self, name):
        self.levels[name] = [self.roll(2 if self.dtype == "bool" else LEVELS) for _ in range(3)]

    def play(self, name, action):
        assert self.design["mask"] is None or self.mask(name)[action]
        self.moves[name] += 1
        self.deal(name)
        return action + self.roll(8) / 4 - 2

    def flags(self, name):
        over = self.moves[name] >= self.lives[name]
        return over and self.dies[name], over and not self.dies[name]

    def kept(self, key, value):
        """With `reuses`, the same array or dict is given again and again."""
        if not self.design["reuses"]:
            return value
        old = self.buffers.setdefault(key, value)
        if isinstance(value, np.ndarray):
            old[...] = value
        elif old is not value:
            old.clear()
            old.update(value)
        return old

    def mask(self, name):
        return self.kept((name, "mask"), np.int8(np.arange(ACTIONS) != self.levels[name][0] % 3))

    def observe(self, name):
        values = np.array([self.offset + self.unit * n for n in self.levels[name]], self.dtype)
        view = self.kept((name, "view"), np.broadcast_to(values, self.shape).copy())
        masks = {"action_mask": self.mask(name)} if self.design["mask"] == "observation" else {}
        return self.kept(name, {"view": view, "clock": 10**9 + 1 + self.moves[name], **masks})

    def info(self, name):
        return {"action_mask": self.mask(name)} if self.design["mask"] == "info" else {}


class Together(Rules, ParallelEnv):
    def reset(self, seed=None, options=None):
        self.begin(seed)
        return self.each("seen", self.observe), self.each("infos", self.info)

    def each(self, key, function):
        return self.kept(key, {name: function(name) for name in self.agents})

    def step(self, actions):
        rewards = self.each("paid", lambda name: self.design["pay"](self.play(name, actions[name])))
        flags = [self.each(i, lambda name, i=i: self.flags(name)[i]) for i in (0, 1)]
        result = self.each("seen", self.observe), rewards, *flags, self.each("infos", self.info)
        self.agents = [name for name in self.agents if not any(self.flags(name))]
        return result


class InTurns(Rules, AECEnv):
    """A move pays everyone, and where lengths are shared it may end the game for all."""

    def reset(self, seed=None, options=None):
        self.begin(seed)
        self.agent_selection, self._skip_agent_selection = self.agents[0], None
        for table in ("rewards", "_cumulative_rewards", "terminations", "truncations"):
            setattr(self, table, dict.fromkeys(self.agents, 0))
        self.infos = {name: self.info(name) for name in self.agents}

    def step(self, action):
        mover, names = self.agent_selection, self.possible_agents
        if self.terminations[mover] or self.truncations[mover]:
            return self._was_dead_step(action)
        self._cumulative_rewards[mover], paid = 0, self.play(mover, action)
        self.rewards = {name: paid if name == mover else paid / 2 for name in self.agents}
        self._accumulate_rewards()
        self.infos[mover] = self.info(mover)
        for name in [mover] if self.design["lengths"] == "apart" else self.agents:
            self.terminations[name], self.truncations[name] = self.flags(mover)
        after = names[names.index(mover) + 1 :] + names
        self.agent_selection = next(name for name in after if name in self.agents)
        self._deads_step_first()


class Doubled(BaseWrapper):
    def last(self, observe=True):
        seen, reward, *rest = self.env.last(observe)
        return seen, 2 * reward, *rest


def build(seed):
    design = draw_design(seed)
    env = InTurns(design) if design["api"] == "turns" else Together(design)
    if design["api"] == "parallel":
        repeats = design["wrapper"] == "episodes" and design["lengths"] != "apart"
        return MultiEpisodeParallelEnv(env, 2) if repeats else env
    env = InOrder(parallel_to_aec(env) if design["api"] == "converted" else env)
    if design["wrapper"] == "episodes":
        return MultiEpisodeEnv(env, 3)
    return Doubled(env) if design["wrapper"] else env


def levels_of(seen, design):
    _, offset, unit = design["numbers"]
    view = [round((value - offset) / unit) for value in seen["view"].ravel()[:3].tolist()]
    return [seen["clock"] - 10**9 - 1, *view]


def choose(levels, seat):
    """A legal action that depends on all that is seen."""
    return (levels[1] + 1 + (sum(levels) + seat) % 2) % ACTIONS


def plain_loop(design, index, seed):
    """By agent: (levels, mask, reward, terminated) at each of its turns, and at its end."""
    env, learner, longest = build(index), design["learner"], design["max_rounds"]
    env = parallel_to_aec(env) if design["api"] == "parallel" else env
    factor = 2 if isinstance(env, Doubled) else 1
    turns, gone, owed = {name: [] for name in design["names"]}, set(), {}

    def note(name, seen, reward, terminated, info):
        mask = seen.get("action_mask", info.get("action_mask", np.ones(ACTIONS))) == 1
        paid = float(np.sum(reward))
        turns[name].append((levels_of(seen, design), mask.tolist(), paid, bool(terminated)))

    env.reset(seed=seed)
    for name in env.agent_iter():
        seen, reward, terminated, truncated, info = env.last()
        if name in gone:
            return turns
        note(name, seen, reward, terminated, info)
        owed[name] = 0
        if terminated or truncated:
            gone.add(name)
            env.step(None)
        elif learner in gone or (name == learner and len(turns[name]) > longest):
            break
        else:
            env.step(choose(turns[name][-1][0], design["names"].index(name)))
            for each in env.agents:
                owed[each] = owed.get(each, 0) + factor * np.sum(env.rewards[each])
    for other in set(env.agents) - {name}:
        if learner in gone or len(turns[other]) <= longest:
            note(other, env.observe(other), owed[other], env.terminations[other], env.infos[other])
    return turns


class Actor:
    memory = np.zeros(0)

    def __init__(self, design, seat):
        self.design, self.seat = design, seat

    def act(self, turn):
        return np.array([choose(levels_of(seen, self.design), self.seat) for seen in turn.raw])


def decoder(recipe, design):
    """From features back to levels, by the recipe's stored numbers alone."""
    (_, offset, unit), (view, _) = design["numbers"], recipe.fields
    origin = np.array([(each - offset) / unit for each in view.origin])

    def decode(features):
        measured = (features[: view.size] * np.array(view.spread) + view.centre)[-3:] / unit
        levels = measured + origin
        assert np.abs(levels - levels.round()).max() < 1e-4 and np.abs(features).max() < 5
        return [int(features[view.size :].argmax()), *levels.round().astype(int).tolist()]

    return decode


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("index", range(54))
def test_every_observation_reward_ending_and_return_is_the_plain_loops(index, monkeypatch):
    monkeypatch.setitem(sys.modules, "drawn", sys.modules[__name__])
    monkeypatch.setattr(random_play, "MEASURED_STEPS", 60)
    monkeypatch.setattr(random_play, "COMPARED_STEPS", 8)
    design = draw_design(index)
    names, own = design["names"], design["names"].index(design["learner"])
    request = Request(
        learner=names[own],
        others={name: "random" for name in names if name != names[own]},
        env_arguments={"seed": index},
        max_rounds=design["max_rounds"],
    )
    recipe = probe("drawn:build", request)
    decode, players = decoder(recipe, design), {s: Actor(design, s) for s in recipe.task.others}
    players[own] = Given(lambda turn: [choose(decode(seen), own) for seen in turn.observation])
    worlds = PettingZooVectorEnv(recipe, np.arange(WORLDS) + 7)
    take(worlds.start(), players)
    rollout, seeds = worlds.new_rollout(ROUNDS, moves=True), []
    steps, moves = rollout.steps, rollout.moves
    slots = len(moves.action) // ROUNDS
    for row in range(ROUNDS):
        if row == 9:
            state, worlds = (worlds.get_state(), PettingZooVectorEnv(recipe, np.arange(WORLDS)))
            take(worlds.restore(state), players)
        seeds.append([episode.seed for episode in worlds.episodes])
        take(worlds.round(rollout, row), players)
    for name in ("observation", "legal", "reward", "next_observation", "next_legal", "terminated"):
        assert (getattr(steps, name) == getattr(moves, name)[slots - 1 :: slots, :, own]).all()
    assert steps.ended.any(0).all()
    for world in range(WORLDS):
        ends = np.flatnonzero(steps.ended[:, world]) + 1
        for start, end in zip([0, *ends], ends, strict=False):
            turns = plain_loop(design, index, seeds[start][world])
            returns = [sum(turn[2] for turn in turns[name]) for name in names]
            assert steps.outcome[end - 1, world].tolist() == [len(turns[names[own]]) - 1, *returns]
            for seat, name in enumerate(names):
                rows = type(moves)(
                    *(column[slots * start : slots * end, world, seat] for column in moves)
                )
                found = [
                    (decode(seen), legal.tolist(), action, decode(after), then.tolist(), over, paid)
                    for seen, legal, action, after, then, over, paid, _ in zip(*rows, strict=True)
                    if action >= 0
                ]
                expected = [
                    (*before[:2], choose(before[0], seat), *after[:2], after[3], after[2])
                    for before, after in zip(turns[name], turns[name][1:], strict=False)
                ]
                assert found == expected
