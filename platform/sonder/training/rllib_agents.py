"""A stock RLlib module as an independent agent, which reads its observations as it did at home."""

import math
from pathlib import Path

from sonder_envs.adapters.encoding import MASK, Field, observed
from sonder_envs.errors import InputError
from sonder_envs.source import EnvSource
from sonder_policies.problem import FrozenModule
from sonder_policies.rllib.connectors import MODULES, WRAP_IT, NotPlain, read_connectors, runner_of
from sonder_policies.rllib.importing import import_module
from sonder_policies.rllib.mapping import module_for


def module_folder(path: Path, agent: str, source: EnvSource) -> Path:
    if not (path / MODULES.parts[0]).is_dir():
        return path
    return module_for(agent, path, lambda: source.recipe.id_of(agent) if source.recipe else agent)


def needs_rllib(path: Path, agent: str, source: EnvSource) -> bool:
    """Whether the module is more than plain layers, and its checkpoint can play it."""
    try:
        load_module(path, agent, source)
    except NotPlain:
        return runner_of(path) is not None
    return False


def load_module(path: Path, agent: str, source: EnvSource) -> FrozenModule:
    task, seat = source.task, source.task.agents.index(agent)
    path = module_folder(path, agent, source)
    if not (controls := source.controls_at(seat)).is_single:
        raise NotPlain(f"{path} does not act in a Discrete space; {WRAP_IT}")
    imported, connectors = import_module(path, controls.size), read_connectors(path, agent)
    own = observed(source.fields_at(seat)) or [_numbers(["observation"], task.observation.entries)]
    if connectors and connectors.flattened:
        readings = [_matched(path, connectors.flattened, own, controls.size)]
    else:
        readings = _readings(path, own, not source.fields)
    by_size = {sum(f.size for f in each) or sum(task.observation.sizes): each for each in readings}
    if imported.inputs not in by_size:
        sizes = " or ".join(map(str, by_size))
        raise InputError(f"{path} takes {imported.inputs} inputs, and an observation has {sizes}")
    fields, filter_ = by_size[imported.inputs], connectors.filter if connectors else None
    if connectors is None and any(field.is_scaled for field in fields):
        raise InputError(
            f"{path} does not say whether its observations were filtered; name it within its "
            f"Algorithm's checkpoint, as {'CHECKPOINT' / MODULES / 'MODULE'}, or {WRAP_IT}"
        )
    if filter_ and len(filter_.mean) != imported.inputs:
        raise NotPlain(f"{path} has a MeanStdFilter that does not fit its inputs; {WRAP_IT}")
    values = {key: getattr(imported, key) for key in ("layers", "weights", "samples")}
    return FrozenModule(source=str(path), fields=fields, filter=filter_, **values)


def _numbers(path: list[str | int], entries: int) -> Field:
    return Field(path=path, shape=[entries], kind="numbers")


def _readings(path: Path, own: list[Field], is_flat: bool) -> list[list[Field]]:
    """Its environment gave it a flat vector, of plain numbers or with one-hot symbols."""
    if is_flat:
        return [[], own]
    if (order := [field.path for field in own]) != sorted(order):
        raise InputError(
            f"{path} does not say in which order it read the keys of an observation, as declared "
            f"or sorted; {WRAP_IT}"
        )
    plain = [_numbers(field.path, math.prod(field.shape)) for field in own]
    pairs = zip(own, plain, strict=True)
    return [plain, [field if field.kind == "symbols" else numbers for field, numbers in pairs]]


def _matched(path: Path, home: list[Field], own: list[Field], actions: int) -> list[Field]:
    """The fields that it had at home, if this environment has them all."""
    entries = {tuple(field.path): math.prod(field.shape) for field in own}
    entries |= {(*key, index): 1 for key, count in entries.items() for index in range(count)}
    entries |= {(MASK,): actions} | {(MASK, index): 1 for index in range(actions)}
    for field in home:
        if entries.get(tuple(field.path)) != math.prod(field.shape):
            raise InputError(
                f"{path} was trained on other observations: {field.label} of shape {field.shape}"
            )
    return home
