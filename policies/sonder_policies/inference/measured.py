"""`perspective`'s inference: the analogy's estimates as a prior, and the moves as evidence."""

from sonder_envs.spec import EnvSpec
from sonder_policies.inference.base import Inference
from sonder_policies.inference.own_reward import own_reward
from sonder_policies.settings import TrainingSettings
from sonder_policies.values.beliefs import Beliefs


def measured(task: EnvSpec, settings: TrainingSettings) -> Inference:
    inference = own_reward(task, settings)
    inference.beliefs = Beliefs(task, settings)
    return inference
