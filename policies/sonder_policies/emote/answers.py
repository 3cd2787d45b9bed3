"""From a model of the others, and what was measured of them, to what each is said to value."""

import numpy as np
import torch

from sonder_envs.events import PER_TRANSITION, STEP
from sonder_policies.emote.module import Emote
from sonder_policies.inference.base import Inference
from sonder_policies.values.beliefs import NEGLIGIBLE, Beliefs
from sonder_policies.values.events import values_entries
from sonder_policies.values.priors import above_step, assumed, prize_of, unknown, weigh, with_step
from sonder_policies.values.verdicts import Evidence, Reward, Values


class Answer:
    """About one other agent, for one seed. `values` has gains above a plain step, and `step`
    that step's reward. One that `is_purposeful` wants something, whatever is found."""

    def __init__(
        self,
        beliefs: Beliefs,
        inference: Inference,
        emote: Emote | None,
        place: tuple[int, int],
        found: Evidence | None,
        is_purposeful: bool = False,
    ) -> None:
        self.beliefs, self.place, self.task = beliefs, place, beliefs.task
        weights, known = inference.weights[place].tolist(), inference.known[place].tolist()
        table = zip(self.task.events, weights, known, strict=True)
        self.estimates = {name: weight for name, weight, is_known in table if is_known}
        self.analogy_gain = float(beliefs.analogy_gain[place])
        self.fits = is_purposeful or bool(self.analogy_gain) or bool(found and found.fits)
        own = beliefs.own_gains(place[0])
        self.step, self.prior = self._prior(own, emote, bool(inference.beliefs or found))
        self.unit = prize_of(self.prior, self.task.reward_scale)
        rates = dict(zip(beliefs.names, beliefs.rates(*place).tolist(), strict=True))
        self.values = weigh(found, self.prior, self.unit, rates)
        nats = self.values.cross_entropy
        explained = nats["chance"] - nats["model"] if self.values.anchor else 0
        self.by_events = own is not None or explained > self.analogy_gain / 2

    def _prior(
        self, own: tuple[dict[str, float], float] | None, emote: Emote | None, is_weighed: bool
    ) -> tuple[float, dict[str, float]]:
        """The learner's own rewards come first: they set a true scale, and an imagined view seldom
        shows what is done to an agent. A method that weighs no evidence has only its estimates."""
        (seed, other), step = self.place, self.estimates.get(STEP, 0.0)
        named = [name for name in self.task.named_events if name in self.estimates]
        imagined = {name: self.estimates[name] - step for name in named}
        gains, own_step = own or ({}, step)
        if self.analogy_gain and emote:
            images = emote[other].kind_images(seed) if not self.task.named_events else {}
            gains |= {kind: gains.get(image, 0.0) for kind, image in images.items()}
        if is_weighed:
            gains, step = (imagined if self.analogy_gain else {}) | gains, own_step
        met = dict(zip(self.beliefs.names, self.beliefs.met[self.place].tolist(), strict=True))
        least = NEGLIGIBLE * self.task.reward_scale
        # An agent that shows no purpose spurns what it could earn, yet feels what befalls it.
        spurned = [] if self.fits else self.beliefs.earned(seed)
        gains = {
            name: gain
            for name, gain in gains.items()
            if met[name] and abs(gain) > least and name not in spurned
        }
        return step, gains if is_weighed else gains | imagined

    def gains(self) -> list[float]:
        """What the learner acts on: for each of the beliefs' names, and then for a plain step.
        A measured reward with no sign counts only if the prior had it too."""
        counted = {
            name: each.mean
            for name, each in self.values.rewards.items()
            if self.by_events and (name in self.prior or each.low * each.high > 0)
        }
        return [
            *(counted.get(name, 0.0) for name in self.beliefs.names),
            self.step * self.by_events,
        ]

    def act_on(self) -> None:
        beliefs, values = self.beliefs, self.values
        beliefs.gains[self.place] = torch.tensor(self.gains())
        beliefs.by_analogy[self.place] = bool(self.analogy_gain) and not self.by_events
        beliefs.is_guessed[self.place] = bool(values.anchor) and not values.is_matched

    def stated(self) -> Values:
        """As a summary gives it, for the events that have happened to the agent."""
        rewards, named = {}, self.task.named_events
        asked = [] if values_entries(self.task) else [*named, *self.values.rewards]
        for name, is_met in zip(self.beliefs.names, self.beliefs.met[self.place], strict=True):
            reward = self.values.rewards.get(name, unknown(self.unit))
            if reward.basis != "unknown" or (is_met and name in asked):
                rewards[name] = reward
        if not self.task.pays_by_event:
            rewards[PER_TRANSITION] = self._per_transition()
        values = self.values._replace(rewards=rewards, fits=self.fits)
        return above_step(values, named, self.step, self.unit)

    def _per_transition(self) -> Reward:
        """The analogy's estimate, unless the events are measured and account for the moves."""
        if not (self.by_events and self.values.anchor):
            return assumed(self.estimates.get(PER_TRANSITION, 0.0), self.unit)
        rewards, zero = self.values.rewards, (0.0, 0.0, 0.0)
        table = np.array([rewards.get(name, zero)[:3] for name in self.beliefs.names])
        table *= self.beliefs.rates(*self.place)[:, None]
        mean, low, high = np.array([table[:, 0], table.min(1), table.max(1)]).sum(1).tolist()
        return with_step(Reward(mean, low, high, "measured"), self.step)
