"""Checkpoints from elsewhere: those of format 1, and a stranger's."""

import json
import os
import pickle
import zlib

import lz4.frame
import numpy as np
import pytest
import torch

import sonder
from sonder.runs.config import RunOptions
from sonder.runs.folder import RunFolder
from sonder.workflows.cooperate import Cooperation
from sonder_cluster import trees
from sonder_cluster.checkpoints import CHECKSUM, PACKED, Checkpoints
from sonder_envs.errors import InputError
from sonder_envs.games.state import WORLD

pytestmark = pytest.mark.usefixtures("quick_reports")


def curve(run):
    return json.loads((run / "curves.json").read_text())["loss/learner"]


def test_a_tree_comes_back_with_its_types():
    arrays = [np.arange(6).reshape(2, 3).T, np.zeros((0, 2), bool), np.array(1.5), np.float32(2)]
    plain = {1: (2**127, [None, b"\0", "é", -0.5]), "nested": ((), {})}
    back = trees.decode(trees.encode([arrays, plain]))
    assert back[1] == plain
    for array, copy in zip(arrays, back[0], strict=True):
        assert type(copy) is type(array)
        np.testing.assert_array_equal(copy, array, strict=True)
    with pytest.raises(TypeError, match="not a range"):
        trees.encode([range(3)])


@pytest.mark.parametrize("name", ["interrupted", "outside", "runners"])
def test_a_training_run_of_format_1_goes_on_from_its_checkpoint(stored, local_ray, name):
    run = stored(name)
    before = Checkpoints(run / "checkpoints").load()
    result = sonder.resume(run, trust=["lanes:Lanes", "lanes:onward"], progress=False)
    after = Checkpoints(run / "checkpoints").load()
    assert (before["agent"]["rounds"], result.rounds) == (640, 1024)
    assert curve(run)[:5] == [list(figures["loss/learner"]) for _, figures in before["reports"]]
    steps = [trainer(state)["optimizer"][0]["step"] for state in (before, after)]
    assert steps == [80, 128]
    assert max((run / "checkpoints").iterdir()).read_bytes().startswith(PACKED)
    assert json.loads((run / "config.json").read_text())["format"] == 2


def test_a_finished_run_of_format_1_opens_and_is_extended(stored, local_ray):
    run = stored("finished")
    before = curve(run)
    assert sonder.resume(run).rounds == 1024
    assert sonder.evaluate(run, 4).metrics["return/learner"]
    assert sonder.resume(run, rounds=1152, progress=False).rounds == 1152
    assert curve(run)[:-1] == before


def test_a_cooperative_run_of_format_1_ends_as_an_unbroken_one(stored):
    run = stored("cooperation")
    assert Checkpoints(run / "checkpoints").load()["step"] == 4
    unbroken = json.loads((run / "unbroken.json").read_text())
    assert cooperate(run).summary["tables_sha256"] == unbroken["tables_sha256"]


def cooperate(path):
    return Cooperation(RunFolder(path), RunOptions(actors=0)).run()


class Call:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def traps(mark):
    call = Call(os.mkdir, (str(mark),))
    return {
        "a function": call,
        "a tensor's bytes": Call(torch.storage._load_from_bytes, (pickle.dumps(call),)),
        "an array of objects": np.array([call, 1], object),
        "addresses": Call(np._core.numeric._frombuffer, (bytes(8), np.dtype(object), (1,), "C")),
        "an agent": {"agents": {0: lz4.frame.compress(pickle.dumps(call))}},
    }


@pytest.mark.parametrize("trap", traps(""))
def test_a_pickle_that_names_anything_else_is_refused_and_kept(tmp_path, trap):
    content = pickle.dumps(traps(tmp_path / "ran")[trap], 5)
    (path := tmp_path / "00000001.checkpoint").write_bytes(
        content + CHECKSUM.pack(zlib.crc32(content))
    )
    with pytest.raises(InputError, match=r"it names|an array of 'O"):
        Checkpoints(tmp_path).load()
    assert list(tmp_path.iterdir()) == [path]


def world(state):
    return state["collectors"][0]["env"]["worlds"].view(WORLD)[0]


def trainer(state):
    return state["agent"]["parts"]["learner"]["trainer"]


def replay(state):
    return trainer(state)["replay"]


TAMPERINGS = {
    "replay's observation": lambda state: replay(state)["fields"]["observation"].fill(200),
    "replay's action": lambda state: replay(state)["fields"]["action"].fill(5),
    "replay's added": lambda state: replay(state)["added"].fill(-9),
    "moment": lambda s: trainer(s)["optimizer"][0].update(moments=np.zeros((2, 1, 1), "f4")),
    "world's agent": lambda state: world(state)["cell"].fill(60_000),
    "world's turn": lambda state: world(state)["turn"].fill(99),
    "world's map": lambda state: state["collectors"][0]["env"]["cells"].fill(99),
}


@pytest.mark.parametrize("part", TAMPERINGS)
def test_indices_that_would_lead_a_kernel_astray_are_refused(stored, local_ray, part):
    checkpoints = Checkpoints(stored("interrupted") / "checkpoints")
    TAMPERINGS[part](state := checkpoints.load())
    checkpoints.save(state)
    with pytest.raises(InputError, match=f"does not fit this run: .*{part}"):
        sonder.resume(checkpoints.folder.parent, progress=False)


def test_an_agents_rows_that_would_lead_a_kernel_astray_are_refused(stored):
    checkpoints = Checkpoints(stored("cooperation") / "checkpoints")
    state = checkpoints.load()
    agent = trees.decode(lz4.frame.decompress(state["agents"][0]))
    agent["present"][1]["counts"][0].fill(10**9)
    state["agents"][0] = lz4.frame.compress(trees.encode(agent))
    checkpoints.save(state)
    with pytest.raises(InputError, match="rows of counts"):
        cooperate(checkpoints.folder.parent)
