"""What logged moves show of an agent's rewards: a Laplace posterior, over several discounts."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from sonder_envs.arrays import Array
from sonder_envs.logs import Moves
from sonder_policies.rng import stream
from sonder_policies.values.causal_entropy import (
    Fit,
    expected_counts,
    fit_weights,
    pull_of_pairs,
    solve,
)
from sonder_policies.values.held_out import beats, surprises
from sonder_policies.values.observed import Observed, observe, untried_share
from sonder_policies.values.verdicts import NO_DIFFERENCE, Reward, Values, judge, too_little

DISCOUNTS = (0.0, 0.5, 0.8, 0.93, 0.99)
# Rewards along the way can mimic foresight, so longer horizons keep this share of the posterior.
FORESIGHT = 0.2
# The slips that are tried, as shares of a greedy agent's, and the nats by which they may trail.
SLIP_SHARES, MOST_SLIP, HOPELESS = (0.5, 1.0), 0.9, 5.0
# Errors that no number of moves removes, as shares of the largest reward. The second is that of a
# model which misses all that counts of moves can predict.
OWN_ERROR, MISFIT_ERROR = 0.04, 0.2
# A cost of living acts as a reward for ending. These are its prior, as a share of a reward's, and
# the error that it leaves in whatever ends an episode, as a share of the largest reward.
ENDING_SHARE, ENDING_ERROR = 0.35, 0.15
DRAWS, FEWEST_CHOICES, TUNINGS = 2000, 20, 6


class Candidate(NamedTuple):
    """The fit for one discount and one slip."""

    discount: float
    slip: float
    scale: float
    """The spread of the rewards' prior, in nats."""
    fit: Fit
    evidence: float


def judge_moves(moves: Moves, seed: int = 0) -> Values:
    seen, random = observe(moves), stream(seed, "log")
    if seen is None:
        return too_little(moves.events, 0)
    is_choice = seen.table.options[seen.table.state[seen.pair]] > 1
    choices, tested = int(is_choice.sum()), is_choice & seen.scored
    if choices < FEWEST_CHOICES or not seen.names or not tested.any():
        return _undecided(seen, choices)
    candidates = _candidates(seen)
    candidates += _with_slips(seen, candidates)
    best = _best(candidates)
    nats = surprises(seen, best.discount, _spread(seen, best.scale), best.slip, random)
    nats, block = {name: each[tested] for name, each in nats.items()}, seen.block[tested]
    beats_chance = beats(nats["model"], nats["chance"], block)
    fits = beats_chance and beats(nats["model"], nats["habit"], block)
    entropies = {name: float(each.mean()) for name, each in nats.items()}
    error = np.hypot(OWN_ERROR, MISFIT_ERROR * np.sqrt(_missed_share(entropies)))
    draws = _posterior(seen, candidates, error, random) if fits else np.empty((0, len(seen.names)))
    values = judge(seen.names, draws, fits, choices, entropies, seen.unseen)
    if beats_chance and not fits:
        why = "Cannot tell what it values: a habit of taking some actions explains as much."
        return values._replace(sentences=[why])
    if fits and seen.is_relative:
        kind = "event" if moves.events else "state"
        values.sentences.append(f"Each reward is measured from that of the median {kind}.")
    return _for_each_unit(values, dict(zip(seen.names, seen.units, strict=True)))


def _undecided(seen: Observed, choices: int) -> Values:
    values = too_little([*seen.names, *seen.unseen], choices)
    if choices >= FEWEST_CHOICES and not seen.names:
        return values._replace(sentences=[NO_DIFFERENCE])
    values.sentences.append("A choice shows only in a state where the log has two actions or more.")
    return values


def _missed_share(entropies: dict[str, float]) -> float:
    """Of what the best predictor gains over chance."""
    least = min(entropies.values())
    return (entropies["model"] - least) / max(entropies["chance"] - least, 1e-9)


def _spread(seen: Observed, scale: float) -> Array:
    return seen.spread(scale, ENDING_SHARE * scale)


def _candidates(seen: Observed) -> list[Candidate]:
    found: list[Candidate] = []
    for discount in DISCOUNTS:
        start = (found[-1].scale, found[-1].fit.weights) if found else ()
        found.append(fit_discount(seen, discount, 0.0, *start))
    return found


def _with_slips(seen: Observed, found: list[Candidate]) -> list[Candidate]:
    """The same discounts for an agent that slips, if that explains the moves about as well."""

    def refit(candidate: Candidate, slip: float) -> Candidate:
        return fit_discount(seen, candidate.discount, slip, candidate.scale, candidate.fit.weights)

    best = _best(found)
    slipping = _best([refit(best, share * _greedy_slip(seen)) for share in SLIP_SHARES])
    if slipping.evidence < best.evidence - HOPELESS:
        return []
    return [slipping if each is best else refit(each, slipping.slip) for each in found]


def _best(candidates: list[Candidate]) -> Candidate:
    return max(candidates, key=lambda each: each.evidence)


def _greedy_slip(seen: Observed) -> float:
    """How often it moves at random, if it means only one action in each state."""
    table, visits = seen.table, seen.table.total(seen.counts)
    others = visits - np.maximum.reduceat(seen.counts, table.firsts)
    return min(others.sum() / (visits @ (1 - 1 / table.options)), MOST_SLIP)


def fit_discount(
    seen: Observed,
    discount: float,
    slip: float = 0.0,
    scale: float = 1.0,
    weights: Array | None = None,
) -> Candidate:
    """The prior's scale is the one with the most evidence, by MacKay's update."""
    stated = slice(len(seen.names))
    for left in range(TUNINGS, -1, -1):
        spread = _spread(seen, scale)
        fit = fit_weights(seen.table, seen.counts, discount, spread, slip, weights)
        weights, precision = fit.weights, fit.information * np.outer(spread, spread)
        precision += np.eye(len(spread))
        pinned = (1 - np.diag(solve(precision, np.eye(len(spread)))))[stated].sum()
        wanted = np.sqrt((weights[stated] ** 2).sum() / max(pinned, 1e-9))
        # A few large rewards among many zeros must not make the rarely seen look like zeros.
        wanted = float(np.clip(max(wanted, np.abs(weights[stated]).max() / 3), 0.05, 50))
        if not left or 0.8 < wanted / scale < 1.25:
            break
        scale = wanted
    penalty = ((weights / spread) ** 2).sum() + np.linalg.slogdet(precision)[1]
    return Candidate(discount, slip, scale, fit, seen.counts @ np.log(fit.chance) - penalty / 2)


def _posterior(
    seen: Observed, candidates: list[Candidate], error: float, random: np.random.Generator
) -> Array:
    """[DRAWS, names]"""
    best = _best(candidates)
    excess = _excess_variance(seen, best)
    shares = softmax([each.evidence / excess for each in candidates])
    longer = np.array([c.slip == best.slip and c.discount >= best.discount for c in candidates])
    if seen.by_state:
        shares = (1 - FORESIGHT) * shares + FORESIGHT * longer / longer.sum()
    happened = (seen.brought != 0).astype(float)
    ends = (seen.onward == len(seen.table.options)) @ happened / happened.sum(0)
    parts = []
    for each, count in zip(candidates, random.multinomial(DRAWS, shares), strict=True):
        if count:
            mean = each.fit.weights[: len(seen.names)]
            covariance = _covariance(seen, each, excess)[: len(mean), : len(mean)]
            draws = random.multivariate_normal(mean, covariance, count, method="cholesky")
            if seen.is_relative:
                # An ending also forgoes the median reward of every later move.
                forgone = ends * each.discount / (1 - each.discount)
                draws -= np.median(draws, axis=1, keepdims=True) * (1 + forgone)
            errors = random.normal(0, error, draws.shape)
            errors += random.normal(0, ENDING_ERROR, (count, 1)) * ends
            parts.append(draws + errors * np.abs(draws.mean(0)).max())
    return np.vstack(parts)


def _excess_variance(seen: Observed, candidate: Candidate) -> float:
    """How many moves are worth one: more where the model misses, or where episodes differ."""
    table, fit = seen.table, candidate.fit
    prior = np.diag(_spread(seen, candidate.scale) ** -2.0)
    covariance = solve(fit.information + prior, np.eye(len(prior)))
    fitted = max((covariance * fit.information).sum(), 1.0)
    expected = expected_counts(table, fit.chance, seen.counts)
    misses = ((seen.counts - expected) ** 2 / expected.clip(1)).sum()
    freedom = np.minimum(expected, 1).sum() - (len(table.options) - 1) - fitted
    block = seen.block % 1000
    by_block = sparse.csr_array((np.ones(len(block)), (block, seen.pair)))
    scores = by_block @ fit.slopes[: by_block.shape[1]]
    scores -= scores.mean(0)
    return max(1.0, misses / max(freedom, 1.0), (scores @ covariance * scores).sum() / fitted)


def _covariance(seen: Observed, candidate: Candidate, excess: float) -> Array:
    """Laplace's, plus what the table's own errors would do to the weights."""
    fit, spread = candidate.fit, _spread(seen, candidate.scale)
    covariance = solve(fit.information / excess + np.diag(spread**-2.0), np.eye(len(spread)))
    pull = pull_of_pairs(seen.table, fit, seen.counts / excess, candidate.discount)
    shifts = (pull * np.sqrt(_table_variance(seen, candidate))[:, None]) @ covariance
    return covariance + shifts.T @ shifts


def _table_variance(seen: Observed, candidate: Candidate) -> Array:
    """[pairs]: of each Q-value, for few outcomes seen, untried actions and unknown states."""
    table, weights, values = seen.table, candidate.fit.weights, candidate.fit.plan.values
    stated, counts = len(seen.names), seen.counts.clip(1)

    def mean(amounts: Array) -> Array:
        return np.bincount(seen.pair, amounts, len(counts)) / counts

    future = np.append(candidate.discount * values, weights[stated])
    returns = seen.brought @ weights[:stated] + future[seen.onward]
    scatter = mean((returns - mean(returns)[seen.pair]) ** 2) * counts
    usual = scatter.sum() / max((counts - 1).sum(), 1)
    unknown = mean(seen.onward == len(values) - 1) * values.var()
    if seen.is_relative:
        unknown += mean(np.diff(seen.brought.indptr) == 0) * candidate.scale**2
    untried = untried_share(table.state, seen.counts)[table.state]
    return (scatter + usual) / counts**2 + unknown + untried


def _for_each_unit(values: Values, units: dict[str, float]) -> Values:
    """Events are judged at their usual amounts, so that a column's unit changes no sentence."""
    measured = {n: r for n, r in values.rewards.items() if r.basis == "measured"}
    if not values.anchor:
        return values
    anchor = max(measured, key=lambda name: abs(measured[name].mean) / units[name])
    largest = abs(measured[anchor].mean) / units[anchor]
    for name, reward in measured.items():
        mean, low, high = (float(each / units[name] / largest) for each in reward[:3])
        values.rewards[name] = Reward(mean, low, high, "measured")
    return values._replace(anchor=anchor)
