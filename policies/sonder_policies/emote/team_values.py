"""`perspective` where several seats learn: each takes the others to be like itself, until their
moves show otherwise.

A considerate agent's moves show its regard for others as well as its tastes. So where moves are
measured, every seat first plays for itself alone, and is measured at the end of that opening.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from sonder_envs.rollout import Rollout
from sonder_policies.actors.frozen import RandomActor
from sonder_policies.clock import Clock
from sonder_policies.emote.answers import Answer
from sonder_policies.emote.model import Model
from sonder_policies.inference.base import Inference
from sonder_policies.inference.team import TeamInference
from sonder_policies.interfaces import Metrics, Observer
from sonder_policies.registry import build_learner
from sonder_policies.values.decisions import choices_in, watch
from sonder_policies.values.measurement import SeatJudge
from sonder_policies.values.measuring import DECISIONS
from sonder_policies.values.priors import UNMEASURED
from sonder_policies.values.verdicts import Evidence, Values

OPENING = 0.3
ANSWER_EVERY = 32_768
LIKE_ME = "Like all that learn here, it acts by my own network, so I take it to value what I do."
TURNS = "Cannot tell what it values: moves are not measured from a view that turns."


class TeamObserver(Observer):
    """All its state is in the `Beliefs`. A seat model depends on its seed alone, and so is learned
    again after a resume."""

    def __init__(self, model: Model, inference: TeamInference) -> None:
        self.model, self.inference = model, inference
        self._judges: dict[tuple[int, int], SeatJudge] = {}
        self._work, self._done = self._learning_seats(), 0.0

    def observe(self, rollout: Rollout, clock: Clock) -> None:
        first, seats = self.inference.views[0].beliefs, range(len(rollout.task.agents))
        amounts = [first.amounts(rollout, seat) for seat in seats]
        for view in self.inference.views:
            view.beliefs.observe(own_side(rollout, view.task.learner), amounts)

    def update(self, clock: Clock) -> Metrics:
        views, settings = self.inference.views, clock.settings
        is_due = clock.due(ANSWER_EVERY) or clock.rounds <= ANSWER_EVERY
        if self.inference.measured and not views[0].beliefs.is_in_use.all():
            share = clock.rounds / (OPENING * settings.total_rounds)
            while self._done < min(share, 1):
                self._done = next(self._work, 1.0)
            if is_due := share >= 1:
                self._measure()
        for view in views if is_due else ():
            for place in np.ndindex(*view.beliefs.is_measured.shape):
                answer_of(view, *place).act_on()
        return {}

    def _learning_seats(self) -> Iterator[float]:
        settings, problem = self.model.settings, self.model.problem
        at_random = dict.fromkeys(problem.task.learners, RandomActor())
        places = [(i, seat) for i in range(settings.seeds) for seat in self.inference.measured]
        for done, (index, seat) in enumerate(places):
            seed, rounds = settings.seed + index, settings.measuring_rounds
            judge = SeatJudge(problem, seat, lambda _: at_random, seed, rounds)
            self._judges[index, seat] = judge
            for played in judge.learning():
                yield (done + 0.99 * min(played / rounds, 1)) / len(places)

    def _measure(self) -> None:
        model = self.model
        for (index, seat), judge in self._judges.items():
            settings = model.settings.model_copy(update={"seed": judge.seed, "seeds": 1})
            alone = build_learner(model.task, settings)
            pick = partial(_share_of, index, model.settings.seeds)
            alone.load_state_dict({k: pick(v) for k, v in model.learner.state_dict().items()})
            moves = choices_in(watch(model.problem, alone.actors, judge.seed), seat, DECISIONS)
            found = judge.evidence(moves)
            if seat in model.task.learners and model.task.pays_by_event:
                found = _only(model.task.named_events, found)
            for view in self.inference.views:
                if seat != view.task.learner:
                    view.beliefs.take(index, view.task.others.index(seat), found)
        for view in self.inference.views:
            view.beliefs.is_in_use[:] = True
        self._judges.clear()


def _only(events: list[str], found: Evidence) -> Evidence:
    """One that learns is paid for these alone. It may keep away from a rival, and not mind it."""
    kept = [place for place, name in enumerate(found.names) if name in events]
    return found._replace(names=[found.names[place] for place in kept], draws=found.draws[:, kept])


def _share_of(index: int, seeds: int, tensor: torch.Tensor) -> torch.Tensor:
    return tensor if seeds == 1 else tensor[index : index + 1]


def own_side(rollout: Rollout, seat: int) -> Rollout:
    """The rollout as if `seat` were its learner. A round's last row is the one that it fills."""
    paid = rollout.true_rewards(seat)
    slots = len(paid) // len(rollout.steps.reward)
    steps = rollout.steps._replace(reward=paid[slots - 1 :: slots])
    return replace(rollout, task=rollout.task.seen_from(seat), steps=steps)


def answer_of(view: Inference, seed: int, other: int) -> Answer:
    assert view.beliefs is not None
    found = view.beliefs.evidence(seed, other)
    is_purposeful = found is None or view.task.others[other] in view.task.teammates
    return Answer(view.beliefs, view, None, (seed, other), found, is_purposeful)


def team_values(inference: TeamInference) -> dict[str, list[Values]]:
    """By agent, what each seed says of it."""
    task, seeds, said = inference.task, range(inference.settings.seeds), {}
    for seat, view in inference.observers().items():
        answers = [answer_of(view, seed, view.task.others.index(seat)).stated() for seed in seeds]
        why = TURNS if task.view_turns else UNMEASURED
        why = LIKE_ME if seat in task.learners and inference.is_shared else why
        said[task.agents[seat]] = [
            each._replace(sentences=[why if s == UNMEASURED else s for s in each.sentences])
            for each in answers
        ]
    return said
