"""Learning maths: networks, losses, imagination, reward inference and Q-learning."""

import os

# It finds Numba a cache, which every compiled function here needs.
import sonder_envs  # noqa: F401

# OpenMP reads this as it loads. Threads that spin between kernels make a population of seeds
# several times slower on a machine that has other work.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
