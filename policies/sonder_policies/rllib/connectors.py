"""What stood between an RLlib module and its environment, read from its Algorithm's checkpoint."""

import pickle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from ray.rllib.utils.filter import RunningStat
from ray.rllib.utils.numpy import SMALL_NUMBER

from sonder_envs.adapters.encoding import Field
from sonder_envs.errors import InputError
from sonder_policies.problem import Filter

ARGUMENTS = "class_and_ctor_args.pkl"
INWARD, OUTWARD = "env_to_module_connector", "module_to_env_connector"
MODULES = Path("learner_group", "learner", "rl_module")
WRAP_IT = "wrap it in a function that plays it as in RLlib, named as package.module:function"
# RLlib's default pieces, which only batch and unbatch for a stateless module's discrete actions.
PLUMBING = {
    "AddObservationsFromEpisodesToBatch",
    "AddStatesFromEpisodesToBatch",
    "AddTimeDimToBatchAndZeroPad",
    "AgentToModuleMapping",
    "BatchIndividualItems",
    "GetActions",
    "ListifyDataForVectorEnv",
    "ModuleToAgentUnmapping",
    "NormalizeAndClipActions",
    "NumpyToTensor",
    "RemoveSingleTsTimeRankFromBatch",
    "TensorToNumpy",
    "UnBatchToIndividualItems",
}
KNOWN_ORDERS: tuple[list[str], ...] = (
    [],
    ["FlattenObservations"],
    ["MeanStdFilter"],
    ["FlattenObservations", "MeanStdFilter"],
)


class NotPlain(InputError):
    """The module cannot be copied as plain layers, so only RLlib itself can play it."""


class Connectors(NamedTuple):
    flattened: list[Field] | None
    """The parts of an observation in the order of FlattenObservations, if that was used."""
    filter: Filter | None


def runner_of(module: Path) -> Path | None:
    """The folder with its connectors. None where the module's is not within its checkpoint."""
    checkpoint = next(
        (each.parent for each in module.resolve().parents[:3] if each.name == "learner_group"), None
    )
    places = (checkpoint / "env_runner", checkpoint) if checkpoint else ()
    return next((each for each in places if (each / INWARD).is_dir()), None)


def read_connectors(module: Path, agent: str) -> Connectors | None:
    """For `agent`'s seat. None where the module's folder is not within its checkpoint."""
    if (runner := runner_of(module)) is None:
        return None
    inward = runner / INWARD
    space, pieces = _pipeline(inward)
    names = [name for name, _ in pieces]
    outward = [name for name, _ in _pipeline(runner / OUTWARD)[1]]
    if names not in KNOWN_ORDERS or outward:
        raise NotPlain(
            f"{module} played through the connectors {', '.join(names + outward)}, and Sonder "
            f"follows only FlattenObservations and then MeanStdFilter; {WRAP_IT}"
        )
    options, flattened, filter_ = dict(pieces), None, None
    if any(each.get("multi_agent") for each in options.values()):
        space = space[home_of(agent, space.spaces, module)]
    flatten = options.get("FlattenObservations")
    if flatten is not None and agent in map(str, flatten.get("agent_ids") or [agent]):
        flattened = _flattened(space, [], flatten.get("keys_to_remove") or (), module)
    if "MeanStdFilter" in options:
        states = _unpickle(inward / "MeanStdFilter" / "state.pkl")
        dtype = np.dtype(np.float32) if flattened else space.dtype
        filter_ = _filter(states[home_of(agent, states, module)], dtype, module)
    return Connectors(flattened, filter_)


def _unpickle(file: Path) -> Any:
    try:
        return pickle.loads(file.read_bytes())
    except Exception as error:
        raise NotPlain(f"{file} does not load: {error}") from error


def arguments_of(folder: Path) -> tuple[Any, dict[str, Any]]:
    """Those with which RLlib built the part that is stored there."""
    return _unpickle(folder / ARGUMENTS)["ctor_args_and_kwargs"]


def _pipeline(folder: Path) -> tuple[Any, list[tuple[str, dict[str, Any]]]]:
    """Its observation space, and the name and options of each piece that is not plumbing."""
    (space, _), options = arguments_of(folder)
    pieces = []
    for piece, _, keywords in options["connectors"]:
        is_stock = piece.__module__.startswith("ray.rllib.connectors.")
        name = piece.__name__ if is_stock else f"{piece.__module__}.{piece.__name__}"
        if name not in PLUMBING:
            pieces.append((name, keywords))
    return space, pieces


def home_of(agent: str, by_agent: dict[Any, Any], module: Path) -> Any:
    if agent in (keys := {str(key): key for key in by_agent}):
        return keys[agent]
    if len(by_agent) == 1:
        return next(iter(by_agent))
    raise InputError(f"{module} has connectors for {list(by_agent)}, not {agent!r}; {WRAP_IT}")


def _flattened(space: Any, path: list[Any], removed: Any, module: Path) -> list[Field]:
    """RLlib sorts a Dict's keys, and gives each discrete entry as many features as it needs."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys = sorted(space.spaces) if isinstance(space, spaces.Dict) else range(len(space))
        within: Any = space
        parts = (_flattened(within[k], [*path, k], (), module) for k in keys if k not in removed)
        return [field for part in parts for field in part]
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return [Field(path=path, shape=list(space.shape), kind="numbers")]
    if np.any(space.start) or len(space.shape or ()) > 1:
        raise NotPlain(f"{module} flattened the space {space}, which is not followed; {WRAP_IT}")
    if isinstance(space, spaces.Discrete):
        return [Field(path=path, shape=[], kind="symbols", symbols=int(space.n))]
    return [
        Field(path=[*path, index], shape=[], kind="symbols", symbols=count)
        for index, count in enumerate(space.nvec.tolist())
    ]


def _filter(state: dict[str, Any], dtype: Any, module: Path) -> Filter:
    if dtype not in (np.float32, np.float64):
        # RLlib rounds what it has filtered back to the observation's dtype.
        raise NotPlain(f"{module} has a MeanStdFilter that is not on floats; {WRAP_IT}")
    statistics, *more = map(RunningStat.from_state, state["running_stats"])
    if more or statistics.num_pushes < 2:
        raise NotPlain(f"{module} has a MeanStdFilter without usable statistics; {WRAP_IT}")
    mean, spread = np.ravel(statistics.mean), np.ravel(statistics.std) + SMALL_NUMBER
    return Filter(
        mean=(mean if state["de_mean_to_zero"] else np.zeros_like(mean)).tolist(),
        spread=(spread if state["de_std_to_one"] else np.ones_like(spread)).tolist(),
        in_float64=bool(dtype == np.float64),
        clip=state["clip_by_value"] or None,
    )
