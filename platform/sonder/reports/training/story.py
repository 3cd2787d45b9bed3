"""A run's environment in a few sentences, for a reader who has never seen it."""

from sonder.runs.metrics import EVENTS
from sonder.training.sentences import status_meaning
from sonder_envs.games.parts import owners_events
from sonder_policies.problem import Problem
from sonder_policies.values.verdicts import listed

SCRIPTS = {
    "forager": "goes for the nearest pellet that it eats",
    "hunter": "goes for its pellets and hunts the learner",
    "planner": "plans for rewards of its own",
    "cooperator": "takes what pays it, with regard for the others",
    "defector": "takes what pays it, with no regard for the others",
    "random": "moves at random",
}
BUTTONS = {"door": "The learner can press a button that opens a door."}
MOST_AGENTS_DESCRIBED = 8


def about(problem: Problem) -> str:
    task, place = problem.task, f"{problem.name} is a PettingZoo environment"
    names, policies = [f"“{name}”" for name in task.agents], problem.policies
    if problem.can_draw:
        game = problem.game
        size = f"{task.grid.width} by {task.grid.height}"
        place = f"{game.name} is a grid of {size} cells, played for up to "
        place += f"{game.file.max_rounds:,} rounds"
        names = [f"{name} ({colour})" for name, colour in zip(names, game.colours, strict=True)]
        policies = {n: agent.policy or "" for n, agent in zip(game.names, game.agents, strict=True)}
    said = [f"{place}.", f"Sonder trains {listed([names[seat] for seat in task.learners])}."]
    if task.pays_by_event:
        paid = [f"{r:g} for {EVENTS.get(event, event)}" for event, r in task.own_rewards.items()]
        who = "Each" if task.alike else names[task.learner] if task.teammates else "The learner"
        said += [f"{who} gets {listed(paid)}."] if paid else []
    for seat in task.frozen[:MOST_AGENTS_DESCRIBED]:
        policy = policies.get(task.agents[seat], "")
        said.append(f"{names[seat]} {SCRIPTS.get(policy, f'follows the policy {policy}')}.")
    if problem.can_draw:
        said += [
            _owned(problem.game.file.owned),
            BUTTONS.get(problem.game.effect or "", ""),
            status_meaning(problem),
        ]
    return " ".join(filter(None, said))


def _owned(item: str | None) -> str:
    if not item:
        return ""
    own, taken, lost = owners_events(item)
    return (
        f"Each {item} has an owner: {own} is taking one's own, {taken} is taking another's, and "
        f"{lost} is having one's own taken."
    )
