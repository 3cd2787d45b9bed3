"""Draws from a posterior whose prior is a standard normal, by sequential Monte Carlo.

The likelihood is raised from nothing to its full power in stages. At each the draws are resampled,
and then moved by Metropolis steps that keep a normal fitted to them (Crank-Nicolson steps).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from sonder_envs.arrays import Array

PARTICLES, FIRST_DRAWS = 256, 1024
STEPS_A_STAGE, LAST_STAGES = 3, 3
# The share of the particles that a stage leaves in effect, and of the steps that should be taken.
SURVIVING, ACCEPTED = 0.5, 0.3


class Posterior(NamedTuple):
    draws: Array
    """[draws, size], equally likely."""
    likeliest: Array
    log_evidence: float
    """The log of the likelihood's mean under the prior."""


def sample_posterior(
    log_likelihood: Callable[[Array], Array], size: int, random: np.random.Generator
) -> Posterior:
    """`log_likelihood` takes [draws, size]."""
    draws = random.standard_normal((FIRST_DRAWS, size))
    fits, power, stride, log_evidence = log_likelihood(draws), 0.0, 0.6, 0.0
    kept: list[Array] = []
    while len(kept) < LAST_STAGES * STEPS_A_STAGE:
        if power < 1:
            rise = _rise(fits, 1 - power)
            log_evidence += logsumexp(rise * fits) - np.log(len(fits))
            marks = (random.random() + np.arange(PARTICLES)) / PARTICLES
            chosen = np.searchsorted(softmax(rise * fits).cumsum()[:-1], marks)
            draws, fits, power = draws[chosen], fits[chosen], min(1.0, power + rise + 1e-12)
        centre, root = draws.mean(0), _root_of_spread(draws)
        white = np.linalg.solve(root, (draws - centre).T).T
        for _ in range(STEPS_A_STAGE):
            moved = np.sqrt(1 - stride**2) * white + stride * random.standard_normal(white.shape)
            new = centre + moved @ root.T
            new_fits = log_likelihood(new)
            odds = power * (new_fits - fits) + (draws**2 - new**2 + moved**2 - white**2).sum(1) / 2
            taken = np.log(random.random(PARTICLES)) < odds
            white[taken], fits[taken] = moved[taken], new_fits[taken]
            draws = np.where(taken[:, None], new, draws)
            stride = min(0.95, stride * np.exp(taken.mean() - ACCEPTED))
            kept += [draws] * (power == 1)
    return Posterior(np.vstack(kept), draws[fits.argmax()], float(log_evidence))


def _rise(fits: Array, most: float) -> float:
    """The largest rise in the power at which enough draws still carry weight."""
    rise = most
    while 1 / (softmax(rise * fits) ** 2).sum() < SURVIVING * PARTICLES:
        rise *= 0.75
    return rise


def _root_of_spread(draws: Array) -> Array:
    """Correlations are shrunk, since few draws in many dimensions show false ones."""
    spread = np.atleast_2d(np.cov(draws.T))
    shrink = len(spread) / (len(spread) + SURVIVING * PARTICLES)
    return np.linalg.cholesky((1 - shrink) * spread + np.diag(shrink * spread.diagonal() + 1e-4))
