"""Any RLlib module as an independent agent, played through its checkpoint's own connectors."""

from pathlib import Path
from typing import Any

import torch
from ray.rllib.connectors.connector_pipeline_v2 import ConnectorPipelineV2
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.core.rl_module.rl_module import RLModule
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.spaces.space_utils import unbatch
from torch.utils._pytree import tree_map

from sonder_envs.adapters.actions import described
from sonder_envs.adapters.arrivals import copied
from sonder_envs.adapters.generators import watching_globals
from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.plugins import raised
from sonder_envs.spec import EnvSpec
from sonder_policies.actors.controls import NO_MEMORY, blaming, checked
from sonder_policies.actors.sampling import sample_actions
from sonder_policies.rllib.connectors import INWARD, OUTWARD, home_of, runner_of

Q_VALUES = "qf_preds"


class CheckpointActor:
    """`path` is a module's folder within its checkpoint. Each world has an Episode, from which the
    connectors take a recurrent state, earlier frames, actions and rewards, as they did at home.

    A Discrete action is one of the legal ones. Unless it `samples`, any action is the likeliest.
    """

    memory = NO_MEMORY

    def __init__(self, path: Path, task: EnvSpec, samples: bool) -> None:
        self.path, self.task, self.samples = path, task, samples
        if (runner := runner_of(path)) is None:
            raise InputError(f"{path} is not within a checkpoint that has its connectors")
        try:
            with watching_globals():
                self._module: Any = RLModule.from_checkpoint(str(path)).eval()
            self._inward, self._outward = (
                ConnectorPipelineV2.from_checkpoint(str(runner / name))
                for name in (INWARD, OUTWARD)
            )
        except Exception as error:
            raise InputError(f"{path}: loading it {raised(error)}") from error
        for piece in self._inward.connectors:
            # A filter's statistics are no longer to change.
            piece._update_stats = False
        pieces = [type(piece).__name__ for piece in self._inward.connectors]
        self._is_multi_agent, self._played = "AgentToModuleMapping" in pieces, self._module
        if self._is_multi_agent:
            self._played = MultiRLModule()
            self._played.add_module(path.name, self._module)
        self._episodes: dict[int, Any] = {}
        self._outputs: dict[int, dict[str, Any]] = {}

    def act(self, turn: Any) -> Any:
        with blaming(f"{self.path}: playing it"):
            answers = self._answers(turn)
        return checked(answers, turn, str(self.path), self.task)

    @torch.no_grad()
    def _answers(self, turn: Any) -> list[Any]:
        agent, worlds = self._agent(turn), turn.worlds.tolist()
        for world, first, seen, paid in zip(
            worlds, turn.first, turn.raw, turn.rewards, strict=True
        ):
            if first:
                self._episodes[world] = self._begin(agent, copied(seen))
            else:
                self._go_on(self._episodes[world], agent, copied(seen), paid, self._outputs[world])
        episodes = [self._episodes[world] for world in worlds]
        common = {"rl_module": self._played, "episodes": episodes, "explore": False}
        common["shared_data"] = {}
        out = self._played.forward_inference(self._inward(batch={}, **common))
        own = out[self.path.name] if self._is_multi_agent else out
        if turn.controls.is_single:
            _choose(own, turn, turn.draws if self.samples else None)
        elif self.samples and Columns.ACTIONS not in own:
            own[Columns.ACTIONS] = self._drawn(own[Columns.ACTION_DIST_INPUTS], turn.draws)
        columns = self._outward(batch=out, **common)
        for name, column in columns.items():
            if self._is_multi_agent:
                columns[name] = [each[agent] for each in column]
            elif not isinstance(column, list):
                columns[name] = unbatch(column)
        answers = columns.pop(Columns.ACTIONS_FOR_ENV, columns[Columns.ACTIONS])
        for row, world in enumerate(worlds):
            self._outputs[world] = {name: column[row] for name, column in columns.items()}
        return turn.controls.from_zero(answers)

    def _drawn(self, inputs: torch.Tensor, draws: Array) -> Any:
        """Each world's action depends on its own draw alone, whichever others share its turn."""
        distribution, actions = self._module.get_inference_action_dist_cls(), []
        with torch.random.fork_rng(devices=[]):
            for row, draw in zip(inputs.split(1), draws, strict=True):
                torch.default_generator.manual_seed(int(draw * 2**32))
                actions.append(distribution.from_logits(row).sample())
        return tree_map(lambda *parts: torch.cat(parts), *actions)

    def _agent(self, turn: Any) -> Any:
        """Its name at home."""
        name, space = self.task.agents[turn.seat], self._inward.input_action_space
        agent = home_of(name, space.spaces, self.path) if self._is_multi_agent else None
        if (own := space if agent is None else space[agent]) != turn.controls.space:
            raise InputError(
                f"{self.path} acts in {described(own)}, and {name!r} in "
                f"{described(turn.controls.space)}"
            )
        return agent

    def _begin(self, agent: Any, seen: Any) -> Any:
        spaces = {
            "observation_space": self._inward.input_observation_space,
            "action_space": self._inward.input_action_space,
        }
        if agent is None:
            episode = SingleAgentEpisode(**spaces)
            episode.add_env_reset(seen)
        else:
            by_agent = {name: dict(space.spaces) for name, space in spaces.items()}
            episode = MultiAgentEpisode(**by_agent, agent_module_ids={agent: self.path.name})
            episode.add_env_reset(observations={agent: seen})
        return episode

    def _go_on(self, episode: Any, agent: Any, seen: Any, paid: float, outputs: Any) -> None:
        step, extra = (seen, outputs.pop(Columns.ACTIONS), paid), outputs
        if agent is not None:
            step, extra = tuple({agent: each} for each in step), {agent: extra}  # type: ignore[assignment]
        episode.add_env_step(*step, extra_model_outputs=extra)


def _choose(out: dict[str, Any], turn: Any, draws: Array | None) -> None:
    """Among the legal actions, and by the turn's draws, so that a run repeats."""
    legal = turn.legal[:, : turn.controls.size]
    if Columns.ACTIONS not in out:
        scores = out[Columns.ACTION_DIST_INPUTS]
    elif Q_VALUES in out:
        scores, draws = out[Q_VALUES], None
    else:
        return
    # A recurrent module's outputs have an axis of time.
    actions = sample_actions(scores.reshape(legal.shape), legal, draws)
    out[Columns.ACTIONS] = torch.from_numpy(actions).reshape(scores.shape[:-1])
