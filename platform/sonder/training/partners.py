"""New partners for a finished run: any policy that `train` takes, in any of its seats."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sonder.training.resolver import load_networks, with_files_named
from sonder_envs.errors import InputError, unknown
from sonder_envs.games.seating import THE_REST
from sonder_envs.plugins import names_of
from sonder_policies.problem import Problem

if TYPE_CHECKING:
    from sonder_policies.collection.evaluation import Partners


def seated(problem: Problem, others: Mapping[str, Any], rest: list[str]) -> "Partners":
    """From a policy for some agents, where "*" stands for those of `rest` that are not named."""
    if not isinstance(others, Mapping):
        raise InputError(f"others: a policy for each agent by its name, not {others!r:.60}")
    agents, given = problem.task.agents, names_of(others)
    if THE_REST in given:
        given = dict.fromkeys(rest, given.pop(THE_REST)) | given
    if strays := given.keys() - {*agents}:
        raise unknown("agent", min(strays), agents)
    given = with_files_named(problem, given)
    networks = load_networks(problem, given, Path())
    return {agents.index(name): (policy, networks.get(name)) for name, policy in given.items()}


def new_partners(problem: Problem, others: Mapping[str, Any]) -> "Partners":
    """Here "*" stands for all but the first learner, and a learner must be left."""
    task = problem.task
    rest = [name for seat, name in enumerate(task.agents) if seat != task.learner]
    partners = seated(problem, others, rest)
    if partners.keys() >= {*task.learners}:
        raise InputError("every learning agent is given another policy, so none is left to judge")
    return partners
