"""Which of an environment's other agents a method models."""

from typing import Any

from sonder_envs.adapters.actions import described
from sonder_envs.errors import InputError
from sonder_envs.inputs import validate
from sonder_policies.problem import Problem
from sonder_policies.settings import DEFAULT_METHOD, METHOD_PARTS, METHODS, TrainingSettings

# Each is measured by playing its seat for as long as the run itself.
MOST_MEASURED = 7


def with_seats_modelled(
    problem: Problem, settings: TrainingSettings
) -> tuple[Problem, TrainingSettings]:
    """The default method models the seats that it can. One that imagines every seat's view as the
    learner's own is refused where they differ."""
    if (recipe := problem.recipe) is None:
        return problem, settings
    task, default = recipe.task, METHODS[DEFAULT_METHOD]
    if settings.inference in ("none", "true-rewards"):
        # Reading another's pictures takes long, and these methods have no use for them.
        is_spared = task.pictures and settings.inference == "none"
        left_out = task.frozen if is_spared else recipe.unlike * (settings.inference == "none")
    elif (settings.imagination, settings.inference) == default[:2]:
        alike = [seat for seat in task.frozen if seat not in recipe.unlike]
        left_out = sorted([*recipe.unlike, *alike[MOST_MEASURED:]])
    elif left_out := recipe.unlike:
        raise _unlike(problem, left_out[0], settings.method)
    task = task.model_copy(update={"unmodelled": left_out})
    # Without events a seat values its entries, which mean something else to an unlike teammate.
    is_blind = recipe.own_fields and not task.named_events and settings.inference == "measured"
    if settings.inference != "none" and (is_blind or not task.others):
        if settings.method != DEFAULT_METHOD or settings.weighting != default.weighting:
            raise InputError(f"the method {settings.method!r} finds no other agent to model here")
        settings = settings.model_copy(update=dict.fromkeys(METHOD_PARTS, "none"))
    return changed(problem, recipe=recipe.model_copy(update={"task": task})), settings


def changed(problem: Problem, **values: Any) -> Problem:
    """A copy would keep the task that the problem has cached."""
    given = {name: getattr(problem, name) for name in Problem.model_fields}
    return validate(Problem, given | values, "")


def _unlike(problem: Problem, seat: int, method: str) -> InputError:
    assert problem.recipe is not None
    learner, names = problem.task.learner, problem.task.agents
    own, its = (problem.recipe.spaces_at(each) for each in (learner, seat))
    what = int(own[0] == its[0])
    return InputError(
        f"the method {method!r} imagines the others' views as the learner's own, so all must share "
        f"an {('observation', 'action')[what]} space, but {names[learner]!r} has "
        f"{described(own[what])} and {names[seat]!r} has {described(its[what])}; "
        f"{DEFAULT_METHOD} and selfish take any seats"
    )


def why_unmodelled(problem: Problem, settings: TrainingSettings) -> dict[str, str]:
    """By agent, for a method that is there to model the others."""
    task, is_blind = problem.task, settings.inference == "none"
    if problem.recipe is None or (is_blind and settings.method != DEFAULT_METHOD):
        return {}
    reasons = {
        seat: "the agents' spaces differ"
        if is_blind or seat in problem.recipe.unlike
        else f"a run measures at most {MOST_MEASURED} others"
        for seat in (*task.unmodelled, *(task.others if is_blind else ()))
    }
    return {
        task.agents[seat]: f"Cannot tell what it values: {why}. The learner leaves it out of "
        "account; `sonder infer` can take its seat."
        for seat, why in reasons.items()
    }
