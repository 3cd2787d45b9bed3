"""Reading how much a partner cares, and answering in kind."""

from collections.abc import Sequence

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.rollout import Rollout
from sonder_envs.vector_env import Turn
from sonder_policies.actors.seats import SeatActor

SELFISH, CONSIDERATE = MANNERS = range(2)
# In nats. The log odds start at TRUST and stay within these two, so that the past is outlived.
TRUST, DISTRUST = 10.0, -6.0
MOST_EVIDENCE = 3.0
# A round of its own that looks this selfish is a slip, for which the partner may strike back.
SLIP, PARDON_ROUNDS = -1.5, 200
RAREST = 1e-4
LOG_ODDS, PARDON = range(2)


def evidence_of_care(amounts: Array, rates: Array) -> Array:
    """The log of how much likelier a round's events [..., events] are for a considerate agent than
    for a selfish one, as Poisson counts with `rates` [..., MANNERS, events]."""
    selfish, considerate = np.moveaxis(rates + RAREST, -2, 0)
    each = amounts * np.log(considerate / selfish) - considerate + selfish
    return each.sum(-1).clip(-MOST_EVIDENCE, MOST_EVIDENCE)


def _joined(arrays: Sequence[Array]) -> tuple[Array, list[Array]]:
    """A copy of all their bytes, and each array again as a view of that."""
    whole = np.concatenate([each.reshape(-1).view(np.uint8) for each in arrays])
    parts = np.split(whole, np.cumsum([each.nbytes for each in arrays])[:-1])
    return whole, [p.view(a.dtype).reshape(a.shape) for p, a in zip(parts, arrays, strict=True)]


class ReciprocalActor:
    """It has a policy for each of MANNERS, and plays the one that its partner's play looks like.

    `rates` [seeds, MANNERS, events] is how often each event happens under each. In training,
    `fixed` gives each world's manner.
    """

    def __init__(
        self, policies: Sequence[SeatActor], rates: Array, fixed: Array | None = None
    ) -> None:
        self.policies, self.rates, self.fixed = policies, rates, fixed
        self.memory = self._reading = np.tile([TRUST, 0.0], (len(policies[0].memory), 1))
        if policies[0].memory.size:
            # A checkpoint takes one array, which then has the policies' own memories too.
            parts = [self._reading, *(policy.memory for policy in policies)]
            self.memory, (self._reading, *theirs) = _joined(parts)
            for policy, memory in zip(policies, theirs, strict=True):
                policy.memory = policy.actor.memory = memory
        self.watches, self.seat = fixed is None, 0
        self.turns = np.zeros(len(MANNERS), int)
        """How many turns it has played in each manner."""

    @property
    def is_considerate(self) -> Array:
        return self._reading[:, LOG_ODDS] > 0 if self.fixed is None else self.fixed == CONSIDERATE

    def explore(self, epsilon: float, draws: Array) -> None:
        for policy in self.policies:
            policy.explore(epsilon, draws)

    def choose(self, observation: Array, legal: Array, worlds: Array, first: Array) -> Array:
        self._reading[worlds[first]] = TRUST, 0
        choices = [policy.choose(observation, legal, worlds, first) for policy in self.policies]
        return np.choose(self.is_considerate[worlds], choices)

    def act(self, turn: Turn) -> Array:
        self._reading[turn.worlds[turn.first]] = TRUST, 0
        self.seat, manners = turn.seat, self.is_considerate[turn.worlds]
        self.turns += np.bincount(manners, minlength=len(MANNERS))
        return np.choose(manners, [policy.act(turn) for policy in self.policies])

    def watch(self, round_: Rollout) -> None:
        amounts, present = round_.event_amounts([self.seat, 1 - self.seat])
        self.read(*np.moveaxis((amounts * present[..., None]).sum(0), 1, 0))

    def read(self, own: Array, partner: Array) -> None:
        """Takes in a round's events, each shaped [worlds, events]."""
        log_odds, pardon = self._reading.T
        rates = self.rates.repeat(len(own) // len(self.rates), 0)
        slipped = self.is_considerate & (evidence_of_care(own, rates) < SLIP)
        pardon[:] = np.where(slipped, PARDON_ROUNDS, (pardon - 1).clip(0))
        evidence = evidence_of_care(partner, rates)
        log_odds += np.where(pardon > 0, evidence.clip(0), evidence)
        log_odds.clip(DISTRUST, TRUST, out=log_odds)

    def opinion(self, partner: str) -> str:
        """Of the first world."""
        (log_odds, pardon), answer = self._reading[0], "so I am considerate"
        if log_odds <= 0:
            return f"{partner} plays as I do when I care only for myself, so I answer in kind."
        if pardon:
            return f"I wronged {partner}, and hold nothing against it for now, {answer}."
        if log_odds < TRUST - MOST_EVIDENCE / 2:
            return f"I begin to doubt that {partner} cares about me, but I am still considerate."
        return f"I have seen nothing to say that {partner} does not care about me, {answer}."
