import gc
import os
import signal
from fnmatch import fnmatch
from functools import partial
from importlib import import_module
from unittest.mock import patch

import pytest
from hypothesis import settings

# Before anything imports torch: small networks are slower on several threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A thread that spins while it waits takes the core from the other test process.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# Importing torch and Ray makes a million objects that last, and Python would search them often.
gc.set_threshold(50_000)
# A background job ignores Ctrl-C, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")

# On a fresh clone, one process compiles the kernels of games and networks in the first file, while
# the other runs the files that need none of them. Then come the longest, so that both end together.
FIRST = (
    "test_algorithm.py",
    *("test_tabular_*", "test_maze_*", "test_cooperation*", "test_startup.py", "test_waiting.py"),
    *("door_run", "test_infer.py", "test_pettingzoo.py", "test_sweeps.py"),
)


def pytest_configure(config):
    """Triton chooses its interpreter as it is first imported, which torch might do."""
    if config.option.markexpr == "extras":
        has_gpu = import_module("torch").cuda.is_available()
        with patch.dict(os.environ, TRITON_INTERPRET=str(int(not has_gpu))):
            import_module("triton.language")
        import_module("numba_cuda")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Among the extras, what is missing is a failure."""
    report = yield
    if report.skipped and item.get_closest_marker("extras"):
        report.outcome = "failed"
    return report


def share_of(item):
    """Tests that share a fixture run in one process, which then builds it once."""
    return "door_run" if "door_run" in item.fixturenames else item.path.name


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    def rank(item):
        ranks = (rank for rank, pattern in enumerate(FIRST) if fnmatch(share_of(item), pattern))
        return next(ranks, len(FIRST))

    if hasattr(config, "workerinput"):
        items.sort(key=rank)
        for item in items:
            item.add_marker(pytest.mark.xdist_group(share_of(item)))


def pytest_collection_finish():
    gc.collect()
    gc.freeze()


@pytest.fixture
def quick_reports(monkeypatch):
    """Most of a tiny run is its report. This one's charts are drawn, but not into pixels, and its
    films are short."""
    from sonder.reports.training import episodes

    monkeypatch.setattr(episodes, "film_play", partial(episodes.film_play, rounds=3))
    monkeypatch.setattr("sonder_policies.explain.samples.WORLDS", 8)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    monkeypatch.setattr("sonder_policies.explain.prediction.CLASSIFIER_STEPS", 100)


@pytest.fixture(scope="session")
def local_ray():
    """One private Ray for each test process. Its CPUs are slots, so four fit on any machine."""
    from sonder_cluster.startup import ray_session

    with ray_session("local", cores=4):
        yield
