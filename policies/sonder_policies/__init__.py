"""Learning maths: networks, losses, imagination, reward inference and Q-learning."""

import os

# OpenMP reads this as it loads. Threads that spin between kernels make a population of seeds
# several times slower on a machine that has other work.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
