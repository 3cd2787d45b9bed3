import os
import signal

import pytest
from hypothesis import settings

# Before anything imports torch: small networks are slower on several threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A background job ignores Ctrl-C, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def local_ray():
    """One private Ray for each test process. Its CPUs are slots, so four fit on any machine."""
    from sonder_cluster.startup import ray_session

    with ray_session("local", cores=4):
        yield
