"""A checkpoint gives the module that played an agent, or asks for one."""

import datetime
import enum
import itertools
import logging
import os
import random
import re
import time
import zlib
from functools import partial

import cloudpickle
import numpy as np
import pytest
import torch
from gymnasium import spaces

from sonder_envs import InputError
from sonder_policies.rllib.connectors import ARGUMENTS, INWARD, MODULES, OUTWARD, read_connectors
from sonder_policies.rllib.mapping import module_for


def write(folder, *arguments, **options):
    folder.mkdir(parents=True, exist_ok=True)
    content = cloudpickle.dumps({"ctor_args_and_kwargs": (arguments, options)})
    (folder / ARGUMENTS).write_bytes(content)


def chosen(folder, mapping, agent="rival", ids=("hero", "rival"), id_here=None):
    write(folder, {"policy_mapping_fn": mapping})
    for name in ("new", "old"):
        write(folder / MODULES / name)
    space = spaces.Dict(dict.fromkeys(ids, spaces.Discrete(2))) if ids else spaces.Discrete(2)
    write(folder / "env_runner" / INWARD, space, space)
    return module_for(agent, folder, lambda: id_here).name


def rarely(draw):
    return lambda agent, episode: "old" if draw() < 1e-12 else "new"


def counting():
    calls = 0

    def mapping(agent, episode):
        nonlocal calls
        calls += 1
        return "old" if calls > 10**9 else "new"

    return mapping


def forgiving(agent, episode):
    try:
        return "old" if episode.id_ > "a" else "new"
    except Exception:
        return "new"


class Turns:
    calls = 0

    def __call__(self, agent, episode):
        self.calls += 1
        return ["new", "old"][self.calls // 1000 % 2]


class Side(enum.Enum):
    LEFT, RIGHT = range(2)


OWN, LEGACY, CYCLE = np.random.default_rng(0), random.Random(0), itertools.cycle(["new"] * 9)
UNSTEADY = {
    "random": (rarely(lambda: random.random()), "draws at random"),
    "imported": (rarely(random.random), "draws at random"),
    "numpy": (rarely(lambda: np.random.rand()), "draws at random"),
    "torch": (rarely(lambda: torch.rand(1)), "draws at random"),
    "own": (rarely(lambda: OWN.random()), "draws at random"),
    "own legacy": (rarely(lambda: LEGACY.random()), "draws at random"),
    "fresh": (rarely(lambda: np.random.default_rng().random()), "whose answer may change"),
    "system": (rarely(lambda: random.SystemRandom().random()), "calls urandom"),
    "clock": (rarely(lambda: time.time()), "calls time"),
    "date": (rarely(lambda: datetime.datetime.now().year), "calls datetime.now"),
    "hash": (lambda a, e: ["new", "old"][hash(a) % 2], "calls hash"),
    "variable": (lambda a, e: os.getenv("RIVAL", "old"), "reads an environment variable"),
    "counter": (counting(), "keeps state"),
    "object": (Turns(), "keeps state"),
    "cycle": (lambda a, e: next(CYCLE), "keeps state"),
    "once": (lambda a, e, seen={}: seen.setdefault(a, "old"), "keeps state"),
    "episode": (lambda a, e: ["new", "old"][hash(e) % 2], "reads the episode"),
    "no episode": (lambda a, e: "old" if e else "new", "reads the episode"),
    "forgiving": (forgiving, "reads the episode"),
    "stranger": (lambda a, e: "lost", "gives 'lost'"),
}


@pytest.mark.parametrize("kind", UNSTEADY)
def test_a_mapping_that_may_give_another_module_is_refused(tmp_path, kind):
    mapping, cause = UNSTEADY[kind]
    before = random.getstate()
    with pytest.raises(InputError, match=f"played 'rival': .*{cause}.*name that module's folder"):
        chosen(tmp_path, mapping)
    assert random.getstate() == before


@pytest.mark.parametrize(
    "mapping",
    [
        lambda a, e, **_: "old" if a.startswith("riv") else random.choice(["new", "old"]),
        lambda a, e: {"hero": "new", "rival": "old"}.get(a),
        lambda a, e: "old" if re.match(r"r\w+", a, re.I) else "new",
        lambda a, e: next(name for name in ("new", "old") if name[1] in a),
        lambda a, e: ["old", "new"][zlib.crc32(a.encode()) == 0],
        lambda a, e, log=logging.getLogger("league"): log.warning("seating %s", a) or "old",  # noqa: B008
        partial(lambda table, a, e: table[len(a) % 2], ["new", "old"]),
    ],
)
def test_one_that_goes_by_this_agents_id_alone_is_followed(tmp_path, mapping):
    assert chosen(tmp_path, mapping) == "old"


@pytest.mark.parametrize("ids", [(0, 1), (("team", 0), ("team", 1)), tuple(Side)])
def test_the_mapping_gets_the_id_that_the_agent_had(tmp_path, ids):
    def mapping(agent, episode):
        return "old" if agent in {ids[0]} else "new"

    assert [chosen(tmp_path, mapping, str(each), ids) for each in ids] == ["old", "new"]
    assert chosen(tmp_path, mapping, str(ids[0]), (), id_here=ids[0]) == "old"
    with pytest.raises(InputError, match="its agents were"):
        chosen(tmp_path, mapping, "bob", ids)


def test_the_env_runners_mapping_must_agree(tmp_path):
    write(tmp_path / "env_runner", config={"policy_mapping_fn": lambda a, e: "old"})
    with pytest.raises(InputError, match="gives 'new' and 'old'"):
        chosen(tmp_path, lambda a, e: "new")


def test_a_connector_for_some_agents_knows_them_by_number(tmp_path):
    from ray.rllib.connectors.env_to_module import FlattenObservations

    space = spaces.Dict(dict.fromkeys((0, 1), spaces.Discrete(3)))
    piece = FlattenObservations.func, (), {"multi_agent": True, "agent_ids": [1]}
    write(tmp_path / INWARD, space, space, connectors=[piece])
    write(tmp_path / OUTWARD, space, space, connectors=[])
    flat = [read_connectors(tmp_path / MODULES / "p", agent).flattened for agent in "01"]
    assert flat[0] is None and flat[1][0].symbols == 3
