"""Stock RLlib PPO trains a game's learner beside its frozen, scripted agents."""

from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from sonder_cluster.startup import start_ray
from sonder_envs import load_game
from sonder_envs.rllib import MultiAgentGame
from sonder_policies.rllib.scripted import scripted_specs


def ppo_config(game_name):
    game = load_game(game_name)
    learner = game.names[game.learner]
    network = DefaultModelConfig(fcnet_hiddens=[128, 128])
    modules = {learner: RLModuleSpec(model_config=network), **scripted_specs(game)}
    return (
        PPOConfig()
        .environment(MultiAgentGame, env_config={"game": game_name, "one_hot": True})
        .env_runners(num_env_runners=0, num_envs_per_env_runner=16)
        .multi_agent(
            policies=game.names,
            policy_mapping_fn=lambda agent, *_, **__: agent,
            policies_to_train=[learner],
        )
        .rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=modules))
        .training(train_batch_size_per_learner=2048, minibatch_size=128, num_epochs=4)
        .training(lr=1e-3, gamma=0.9, lambda_=0.8, vf_clip_param=1000.0)
        .debugging(seed=0)
    )


if __name__ == "__main__":
    start_ray()
    algorithm = ppo_config("assistive-1").build_algo()
    for iteration in range(1, 21):
        returns = algorithm.train()["env_runners"].get("agent_episode_returns_mean")
        if returns:
            print(f"iteration {iteration}: the learner's return is {returns['learner']:.0f}")
    algorithm.stop()
