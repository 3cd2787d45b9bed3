"""MPE2's simple_spread for two agents, and a competent partner to model.

    pip install mpe2
    PYTHONPATH=examples sonder train particles:environment --learner agent_0 \
        --other agent_1=particles:nearest_landmark --rounds 200000
"""

import numpy as np
from mpe2 import simple_spread_v4

COAST, LEFT, RIGHT, DOWN, UP = range(5)


def environment():
    return simple_spread_v4.parallel_env(N=2, continuous_actions=False)


def nearest_landmark(observation):
    """Steers to the nearest landmark, and brakes on the way in."""
    velocity, landmarks = observation[:2], observation[4:8].reshape(2, 2)
    x, y = landmarks[np.square(landmarks).sum(1).argmin()] - 0.3 * velocity
    if max(abs(x), abs(y)) < 0.05:
        return COAST
    if abs(x) > abs(y):
        return RIGHT if x > 0 else LEFT
    return UP if y > 0 else DOWN
