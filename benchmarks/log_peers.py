"""A peer's maximum causal entropy IRL, as JSON: each log's rewards, and the CPU seconds they took.

`logs.py` runs this file with the Python of an environment that has the peer. The peer gets the
observed transitions and the true discount, and is not asked for standard errors.
"""

import json
import sys
import time

import numpy as np


def imitation():
    import torch
    from imitation.algorithms.mce_irl import MCEIRL
    from imitation.data.types import Trajectory
    from imitation.rewards.reward_nets import BasicRewardNet
    from seals.base_envs import TabularModelPOMDP

    def fit(steps, table, discount):
        (state, action, arrived), size = steps, len(table)
        env = TabularModelPOMDP(
            transition_matrix=table,
            observation_matrix=np.eye(size, dtype=np.float32),
            reward_matrix=np.zeros(size),
            horizon=state.shape[1],
            initial_state_dist=np.bincount(state[:, 0], minlength=size) / len(state),
        )
        paths = np.column_stack([state, arrived[:, -1]])
        episodes = [Trajectory(*each, None, True) for each in zip(paths, action, strict=True)]
        torch.manual_seed(0)
        net = BasicRewardNet(
            env.observation_space, env.action_space, use_action=False, hid_sizes=[]
        )
        random = np.random.default_rng(0)
        MCEIRL(episodes, env, net, random, discount=discount, log_interval=None).train()
        return net(torch.eye(size), None, None, None).detach().numpy()

    return fit


def econirl():
    import pandas as pd
    from econirl.estimators import MCEIRL

    def fit(steps, table, discount):
        size, actions, _ = table.shape
        frame = pd.DataFrame(steps.reshape(3, -1).T, columns=["s", "a", "n"])
        frame["id"] = frame.index // steps.shape[2]
        # A reward is for the state arrived at. The first state's is 0, which fixes the shift.
        model = MCEIRL(size, actions, discount, feature_matrix=table[:, :, 1:], compute_se=False)
        kernel = table.transpose(1, 0, 2)
        model.fit(frame, state="s", action="a", id="id", next_state="n", transitions=kernel)
        return np.append(0, model.coef_)

    return fit


if __name__ == "__main__":
    fit, results = {"imitation": imitation, "econirl": econirl}[sys.argv[1]](), []
    for log in map(np.load, sys.argv[2:]):
        size, actions = log["shape"].tolist()
        counts = np.full((size, actions, size), 1e-9)
        np.add.at(counts, tuple(log["steps"]), 1)
        start = time.process_time()
        rewards = fit(log["steps"], counts / counts.sum(2, keepdims=True), float(log["discount"]))
        results.append((rewards.tolist(), time.process_time() - start))
    print(json.dumps(results))
