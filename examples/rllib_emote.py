"""Stock RLlib PPO learns what the other wants while it trains, and opens the door for it.

    python examples/rllib_emote.py [--selfish] [--lstm] [--num-learners 1] [--seeds 1 2 3]

The call to `add_emote` is all that a script of one's own needs.
"""

import argparse

import numpy as np
import torch
import tree
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from sonder_cluster.rllib import add_emote
from sonder_cluster.startup import start_ray
from sonder_envs import load_game
from sonder_envs.rllib import MultiAgentGame
from sonder_policies.rllib.scripted import scripted_specs

ENV_CONFIG = {"game": load_game("assistive-1"), "one_hot": True}
STEPS = 4096  # In an iteration. Each seat's move is a step, so a round is two.


def ppo_config(seed, iterations, lstm, num_learners):
    network = DefaultModelConfig(
        fcnet_hiddens=[128] if lstm else [128, 128],
        fcnet_activation="relu",
        vf_share_layers=False,
        use_lstm=lstm,
        lstm_cell_size=64,
        max_seq_len=8,
    )
    modules = {"learner": RLModuleSpec(model_config=network), **scripted_specs(ENV_CONFIG["game"])}
    return (
        PPOConfig()
        .environment(MultiAgentGame, env_config=ENV_CONFIG)
        .env_runners(num_env_runners=0, num_envs_per_env_runner=64, episode_lookback_horizon=4)
        .learners(num_learners=num_learners)
        .multi_agent(
            policies=["learner", "other"],
            policy_mapping_fn=lambda agent, *_, **__: agent,
            policies_to_train=["learner"],
        )
        .rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=modules))
        .training(train_batch_size_per_learner=STEPS, minibatch_size=256, num_epochs=4)
        .training(lr=[[0, 3e-3], [iterations * STEPS, 1e-4]], gamma=0.93, lambda_=0.8)
        .training(entropy_coeff=0.02, use_kl_loss=False, vf_clip_param=1000.0)
        .debugging(seed=seed)
    )


@torch.no_grad()
def door_and_win(module, episodes=400):
    """Plays new episodes to their ends, drawing the actions as in training."""
    envs = [MultiAgentGame(ENV_CONFIG) for _ in range(episodes)]
    seen = [env.reset(seed=10**6 + i)[0]["learner"] for i, env in enumerate(envs)]
    events, state = [set() for _ in envs], module.get_initial_state()
    state = tree.map_structure(lambda each: each.expand(episodes, *each.shape), state)
    while any(env.match.is_running for env in envs):
        views = torch.from_numpy(np.array(seen))
        batch = {"obs": views[:, None], "state_in": state} if state else {"obs": views}
        out = module.forward_exploration(batch)
        state, logits = out.get("state_out"), out["action_dist_inputs"].view(episodes, -1)
        for i, action in enumerate(torch.distributions.Categorical(logits=logits).sample()):
            if (env := envs[i]).match.is_running:
                observations, *_, infos = env.step({"learner": action})
                if env.match.is_running:
                    reply = {"other": env.match.scripted_action("other")}
                    observations, *_, infos = env.step(reply)
                seen[i] = observations["learner"]
                events[i].update(infos["learner"]["events"])
    return np.mean([("button" in each, "win" in each) for each in events], axis=0)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--selfish", action="store_true", help="leave add_emote out")
    parser.add_argument("--lstm", action="store_true")
    parser.add_argument("--num-learners", type=int, default=0)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--iterations", type=int, default=40)
    parser.add_argument("--own-weight", type=float, default=0.23)
    given = parser.parse_args()
    torch.set_num_threads(1)
    if given.selfish:
        start_ray()
    for seed in given.seeds:
        config = ppo_config(seed, given.iterations, given.lstm, given.num_learners)
        if not given.selfish:
            add_emote(config, own_weight=given.own_weight)
        algorithm = config.build_algo()
        for iteration in range(1, given.iterations + 1):
            result = algorithm.train()
            if iteration % 10 == 0:
                returns = result["env_runners"]["agent_episode_returns_mean"]
                print(f"  iteration {iteration}, true returns: {rounded(returns)}", flush=True)
        door, win = door_and_win(algorithm.get_module("learner"))
        inferred = {tag: value for tag, value in result.items() if tag.startswith("inferred/")}
        print(f"seed {seed}: door {door:.3f}, win {win:.3f}", rounded(inferred), flush=True)
        algorithm.stop()


def rounded(figures):
    return ", ".join(f"{name} {value:.1f}" for name, value in sorted(figures.items()))


if __name__ == "__main__":
    main()
