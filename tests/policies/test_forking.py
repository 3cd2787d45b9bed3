import os
import subprocess
import sys

SCRIPT = """
import multiprocessing, zlib
import torch
from sonder_envs.games.game import load_game
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings
from sonder_policies.threads import use_threads
from sonder_policies.training import train

def total(size):
    return torch.ones(size, size).exp().log().sum().item()

def trained(seed):
    use_threads(2)
    problem = Problem(name="", text=load_game("assistive-1").text)
    wide = {"seeds": 2, "worlds": 1024, "rollout": 1, "rounds": 2048, "hidden": 32}
    model = train(problem, TrainingSettings(method="selfish", seed=seed, **wide))
    return zlib.crc32(model.learner.online.first.detach().numpy())

here = trained(0)
torch.set_num_threads(2)
total(1000)
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(total, [1000]).get(60) == total(1000)
    assert pool.apply_async(trained, [0]).get(300) == here
"""


def test_a_pool_works_after_threads_have_run_and_its_workers_train_the_same():
    threads = {"NUMBA_NUM_THREADS": "2", "OMP_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=os.environ | threads, check=False)
    assert done.returncode == 0
