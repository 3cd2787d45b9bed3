"""Which tastes would have made these moves: adaptive importance sampling over the seat model.

The prior is a standard normal for each reward, so that no direction is favoured.
"""

from typing import NamedTuple

import numba
import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from sonder_envs.arrays import Array, Rows
from sonder_policies.values.seat_model import SeatModel, tastes_of

STAGES, DRAWS, KEPT_DRAWS = 5, 384, 2000
# However many moves there are, they count as fewer than this. It stands for the model's own error.
MOST_EVIDENCE = 100
MOST_MOVES = 1000
SHARPNESS = np.array([2, 4, 8, 16, 32, 64], np.float32)
SLIPS = np.array([0.03, 0.1, 0.2, 0.35, 0.55], np.float32)
LEAST_SAMPLE = 40


class Posterior(NamedTuple):
    rewards: Array
    """[draws, events], equally likely."""
    surprise: Array
    """[moves]: minus the log of each move's chance, under the likeliest taste."""


def sample_posterior(model: SeatModel, moves: Rows, random: np.random.Generator) -> Posterior:
    """`moves` has `observation`, `legal` and `action`, for at most MOST_MOVES decisions."""
    size, evidence = len(model.columns) + 1, 1 / (1 / len(moves["action"]) + 1 / MOST_EVIDENCE)
    proposals = [prior := multivariate_normal(np.zeros(size))]
    latent, fit = np.empty((0, size)), np.empty(0)
    for stage in range(STAGES):
        new = proposals[-1].rvs(DRAWS, random)
        latent = np.vstack([latent, new])
        fit = np.append(fit, [-_surprise(model, moves, each).mean() for each in tastes_of(new)])
        mixture = logsumexp([each.logpdf(latent) for each in proposals], axis=0)
        ratio = prior.logpdf(latent) - mixture
        if stage < STAGES - 1:
            proposals.append(_proposal(latent, ratio, evidence * fit))
    chosen = random.choice(len(latent), KEPT_DRAWS, p=softmax(ratio + evidence * fit))
    best = tastes_of(latent[fit.argmax()])
    return Posterior(latent[chosen, :-1] / model.units, _surprise(model, moves, best))


def _proposal(latent: Array, ratio: Array, likelihood: Array) -> multivariate_normal:
    """The likelihood is flattened until enough draws carry weight to fit a spread to."""
    for power in 0.7 ** np.arange(30):
        weights = softmax(ratio + power * likelihood)
        if 1 / (weights**2).sum() >= LEAST_SAMPLE:
            break
    spread = 1.3 * np.cov(latent.T, aweights=weights) + 0.01 * np.eye(latent.shape[1])
    return multivariate_normal(weights @ latent, spread)


def _surprise(model: SeatModel, moves: Rows, taste: Array) -> Array:
    observation = moves["observation"]
    q = model.q_values(observation, np.broadcast_to(taste, (len(observation), len(taste))))
    return -np.log(_chances(q, moves["legal"], moves["action"], SHARPNESS, SLIPS))


@numba.njit(cache=True, fastmath=True)
def _chances(q: Array, legal: Array, action: Array, sharpness: Array, slips: Array) -> Array:
    """p(a) = (1 - slip) * softmax(sharpness * Q) + slip / actions, at the best pair of the two.

    Each sharpness is twice the one before, so its exponentials are that one's, squared.
    """
    moves, actions = q.shape
    soft, even = np.empty((len(sharpness), moves), np.float32), np.empty(moves, np.float32)
    odds = np.empty(actions, np.float32)
    for move in range(moves):
        top = np.float32(-1e30)
        for each in range(actions):
            top = max(top, q[move, each]) if legal[move, each] else top
        for each in range(actions):
            odds[each] = np.exp(sharpness[0] * (q[move, each] - top)) if legal[move, each] else 0
        even[move] = 1 / legal[move].sum()
        for level in range(len(sharpness)):
            total = np.float32(0)
            for each in range(actions):
                total += odds[each]
            soft[level, move] = odds[action[move]] / total
            for each in range(actions):
                odds[each] = odds[each] * odds[each] if odds[each] > 1e-15 else 0
    best, chosen = -np.inf, (0, slips[0])
    for level in range(len(sharpness)):
        for slip in slips:
            fit, product = 0.0, 1.0
            for move in range(moves):
                product *= (1 - slip) * soft[level, move] + slip * even[move]
                if product < 1e-250:
                    fit, product = fit + np.log(product), 1.0
            if (fit := fit + np.log(product)) > best:
                best, chosen = fit, (level, slip)
    return (1 - chosen[1]) * soft[chosen[0]] + chosen[1] * even
